"""An MCP server with one tool. Start it with `python server.py [PORT]`."""

import sys

from mcp.server import MCPServer

server = MCPServer("letters")


@server.tool()
def count_letter(word: str, letter: str) -> int:
    """Count how often a letter occurs in a word."""
    if len(letter) != 1:
        raise ValueError("give exactly one letter")
    return word.count(letter)


if __name__ == "__main__":
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8001)

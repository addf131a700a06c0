from rnow.core import ToolArgs, tool


@tool
def count_stock(args: ToolArgs, item: str) -> int:
    """Count how many of an item are in the store."""
    return args.metadata["stock"].get(item, 0)

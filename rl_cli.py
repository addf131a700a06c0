"""rl-cli: improve a language model with RL on your own machine."""

import sys
from pathlib import Path

# A module with a __path__ is a package. This puts agent/, tools/, environments/ and trainer/ under
# one name, both in a checkout (beside this file) and in a wheel (in rl_cli/).
_here = Path(__file__).parent
__path__ = [str(_here / "rl_cli" if (_here / "rl_cli").is_dir() else _here)]


def main() -> None:
    from rl_cli.tools.cli.main import run

    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()

import ast
from pathlib import Path

import pytest
from cli.support import ended_run, rl_cli

ROOT = Path(__file__).parents[2]
LAYERS = ["agent", "environments", "trainer", "tools"]  # each may import only those before it
MODEL_LIBRARIES = {"torch", "transformers", "trl", "peft", "datasets"}


def imported_by(done):
    """Top-level names from the import log of the command's own process. Workers log to their own files."""
    lines = [line for line in done.stderr.splitlines() if line.startswith("import time:")]
    return {line.split("|")[-1].strip().split(".")[0] for line in lines}


def imported_layers(path):
    package = path.relative_to(ROOT).parts[:-1]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None)
            start = ["rl_cli", *package][: len(package) + 2 - level] if level else []
            for alias in node.names:
                parts = ".".join(filter(None, [*start, module, alias.name])).split(".")
                if parts[0] == "rl_cli" and len(parts) > 1:
                    yield parts[1]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_go_one_way(layer):
    found = {(path, other) for path in (ROOT / layer).rglob("*.py") for other in imported_layers(path)}
    assert found
    assert {(path, other) for path, other in found if other not in LAYERS[: LAYERS.index(layer) + 1]} == set()


@pytest.mark.parametrize("arguments", [["--help"], ["--list-environments"], ["status", "latest", "--json"]])
def test_quick_commands_import_nothing_slow(folder, arguments):
    ended_run()
    done = rl_cli(folder, *arguments, PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0
    assert "fire" in imported_by(done)
    assert not imported_by(done) & {*MODEL_LIBRARIES, "openai", "pydantic", "numpy"}


def test_the_agent_imports_no_model_library(folder):
    done = rl_cli(folder, "--interactive", typed="status\n", PYTHONPROFILEIMPORTTIME="1")
    assert "openai" in imported_by(done)
    assert not imported_by(done) & MODEL_LIBRARIES


def test_environment_code_runs_only_in_a_worker(folder):
    rl_cli(folder, "new", "mine")
    with (folder / "environments" / "mine.py").open("a") as file:
        file.write("import sys\nprint('noise')\nprint(sys.argv[0], file=open('ran_in', 'a'))\n")
    assert "mine" in rl_cli(folder, "--list-environments").stdout
    assert not (folder / "ran_in").exists()
    assert "noise" not in rl_cli(folder, "tasks", "mine", "--json").stdout
    assert set((folder / "ran_in").read_text().split()) == {"-c"}

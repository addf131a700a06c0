import os

import pytest
from workspace.support import KEY, Tools


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with a key in its .env. Its parent stands for the rest of the disk."""
    path = tmp_path.resolve() / "work"
    path.mkdir()
    (path / ".env").write_text(f"OPENROUTER_API_KEY={KEY}\nOTHER=unlisted\n")
    monkeypatch.chdir(path)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return path


@pytest.fixture
def tools(folder):
    return Tools()

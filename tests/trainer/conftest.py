import pytest

from rl_cli.trainer.runs import list_runs


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(
        "OMP_NUM_THREADS", "1"
    )  # tiny models gain nothing from threads, and runs go side by side
    yield
    for run in list_runs():
        run.request_stop()

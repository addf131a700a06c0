"""Which files hold the rows of train, and which those of test."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePath

from ....agent.errors import UsageError
from ...hub import download_hub_file, list_hub_files
from ...rows import FORMATS, data_format
from ..address import HUB, remote_address

# In order of preference: validation serves as test where there is none.
_SPLIT_WORDS = {"train": ("train", "training"), "test": ("test", "validation", "valid", "val", "dev", "eval")}
_WORDS = {word for words in _SPLIT_WORDS.values() for word in words}
_NOT_ROWS = {"dataset_info.json", "dataset_infos.json", "dataset_dict.json", "config.json", "state.json"}
_USUAL_SUBSETS = ("", "data", "default", "main", "all")


def find_files(address: str, subset: str | None) -> dict[str, list[Path]]:
    """`address` is a file, a folder or a Hub data set."""
    path = Path(address).expanduser()
    if path.is_file():
        if not data_format(path):
            raise UsageError(f"{path} is not a data file. Its name must end in one of {FORMATS}.")
        return {"train": [path], "test": []}
    if path.is_dir():
        inside = [file for pattern in ("*", "*/*") for file in path.glob(pattern) if file.is_file()]
        chosen = _choose(address, (file.relative_to(path) for file in inside), subset)
        return {split: [path / file for file in files] for split, files in chosen.items()}
    remote = remote_address(address) or ""
    if not remote.startswith(HUB):
        raise UsageError(f"There is no file or folder {address}. For a Hub data set, write hf:OWNER/NAME.")
    dataset = remote.removeprefix(HUB)
    otherwise = "Check the name; set HF_TOKEN for a private one; or give the path of a file on this machine."
    chosen = _choose(dataset, map(PurePath, list_hub_files(dataset, otherwise)), subset)
    return {
        split: [download_hub_file(dataset, file.as_posix(), otherwise) for file in files]
        for split, files in chosen.items()
    }


def _choose(where: str, names: Iterable[PurePath], subset: str | None) -> dict[str, list[PurePath]]:
    subsets: dict[str, list[PurePath]] = {}
    for name in sorted(names):
        is_hidden = any(part.startswith((".", "~$")) for part in name.parts)
        if data_format(name.name) and name.name not in _NOT_ROWS and not is_hidden:
            folders = [part for part in name.parent.parts if part.lower() not in _WORDS]
            subsets.setdefault("/".join(folders), []).append(name)
    if not subsets:
        raise UsageError(f"{where} holds no data file ({FORMATS}), and no ReinforceNow config.yml.")
    if subset is None:
        usual = [name for name in _USUAL_SUBSETS if _named(subsets.get(name, []), "train")]
        subset = next(iter(subsets)) if len(subsets) == 1 else next(iter(usual), None)
    if subset not in subsets:
        listed = ", ".join(name or '""' for name in subsets)
        raise UsageError(f"{where} has these subsets: {listed:.600}. Choose one with --subset.")
    files = subsets[subset]
    if len(files) == 1:
        return {"train": files, "test": []}
    train = _named(files, "train")
    if not train:
        listed = ", ".join(map(str, files))
        raise UsageError(f"{where} has no file with train in its name. Give one of these: {listed:.600}.")
    return {"train": train, "test": _named([file for file in files if file not in train], "test")}


def _named(files: list[PurePath], split: str) -> list[PurePath]:
    for word in _SPLIT_WORDS[split]:
        if found := [file for file in files if word in re.findall("[a-z]+", str(file).lower())]:
            # The same rows may be there in two formats.
            return [file for file in found if data_format(file.name) == data_format(found[0].name)]
    return []

"""Reads a data set's file from the Hugging Face Hub."""

from typing import Any

from ..agent.errors import Failure

_PROBE_SECONDS = 5


def read_hub_rows(dataset: str, file: str, otherwise: str) -> list[dict[str, Any]]:
    """The rows of a Parquet file, downloaded once. `otherwise` tells the user what to do without the Hub."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    path = try_to_load_from_cache(dataset, file, repo_type="dataset")
    if not isinstance(path, str):
        try:
            # The download would go on retrying a Hub that cannot be reached; this asks once.
            get_hf_file_metadata(hf_hub_url(dataset, file, repo_type="dataset"), timeout=_PROBE_SECONDS)
            path = hf_hub_download(dataset, file, repo_type="dataset")
        except Exception as error:  # The Hub's client raises its own, its HTTP library's and OS errors.
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise Failure(
                f"Cannot get {dataset} from the Hugging Face Hub ({cause:.120}). {otherwise}"
            ) from error

    import pyarrow.parquet

    return pyarrow.parquet.read_table(path).to_pylist()

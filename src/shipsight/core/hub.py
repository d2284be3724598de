"""Pretrained files, from this machine's Hugging Face cache or from the hub."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import platformdirs

from shipsight.core.errors import ShipsightError


def fetch(repository: str, files: Sequence[str], option: str) -> Path:
    """The folder that holds the files. `option` is how the user would pass their own copy."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

    # The hub's client passes on its HTTP library's errors, which differ between releases.
    for offline in (True, False):
        with suppress(Exception):
            if not offline:  # With no network this fails at once, where a download would retry for half a minute.
                get_hf_file_metadata(hf_hub_url(repository, files[0]))
            return [Path(hf_hub_download(repository, name, local_files_only=offline)) for name in files][0].parent  # noqa: RUF015
    raise ShipsightError(
        f"{repository} is not on this machine and could not be downloaded; fetch "
        f"{', '.join(f'https://huggingface.co/{repository}/resolve/main/{name}' for name in files)} "
        f"elsewhere and pass {'them' if files[1:] else 'it'} with {option}"
    )


def cache_folder() -> Path:
    """Where shipsight keeps what it can make again."""
    return Path(os.environ.get("SHIPSIGHT_CACHE") or platformdirs.user_cache_dir("shipsight"))

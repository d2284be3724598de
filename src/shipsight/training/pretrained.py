"""Finds a backbone's pretrained weights, on this machine or on the Hugging Face hub."""

import hashlib
from contextlib import suppress
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn

from shipsight.core.errors import ShipsightError, first_line

_FILE = "model.safetensors"


def load_pretrained(module: nn.Module, backbone: str, local: Path | None) -> str:
    """Fills `module`, and returns a digest of the weights. Their classifier, if any, is ignored."""
    path = local or _fetch(f"timm/{backbone}")
    path = path / _FILE if path.is_dir() else path
    try:
        state = load_file(path)
    except (SafetensorError, OSError) as error:
        raise ShipsightError(
            f"can't read weights from {path}, which must be safetensors: {first_line(error)}"
        ) from None
    wanted = {key: value for key, value in module.state_dict().items() if not key.endswith("num_batches_tracked")}
    for key, value in wanted.items():
        if key not in state or state[key].shape != value.shape:
            raise ShipsightError(f"{path} does not hold weights for {backbone}: '{key}' is missing or of another shape")
    module.load_state_dict({key: state[key] for key in wanted}, strict=False)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _fetch(repository: str) -> Path:
    with suppress(LocalEntryNotFoundError):
        return Path(hf_hub_download(repository, _FILE, local_files_only=True))
    try:
        return Path(hf_hub_download(repository, _FILE))
    except Exception:  # The hub's client passes on its HTTP library's errors, which differ between releases.
        raise ShipsightError(
            f"the backbone is not on this machine and could not be downloaded; fetch "
            f"https://huggingface.co/{repository}/resolve/main/{_FILE} elsewhere and pass it with --weights FILE"
        ) from None

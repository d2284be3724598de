"""Finds a backbone's pretrained weights, on this machine or on the Hugging Face hub."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from safetensors import SafetensorError, safe_open
from torch import nn

from shipsight.core.errors import ShipsightError, first_line

_FILE = "model.safetensors"


class Weights:
    """Where a new network's first weights come from. This kind gives none, for a network that a file will fill."""

    digest = ""  # of all that has been loaded

    def fill_backbone(self, backbone: Any) -> None:
        pass

    def fill(self, module: nn.Module, path: Path, what: str, prefix: str = "") -> None:
        pass


class Pretrained(Weights):
    def __init__(self, local: Path | None) -> None:
        self._local = local / _FILE if local and local.is_dir() else local

    def fill_backbone(self, backbone: Any) -> None:
        name, repository = backbone.pretrained_cfg["architecture"], backbone.pretrained_cfg.get("hf_hub_id")
        if not (self._local or repository):
            raise ShipsightError(f"{name} has no published weights; pass --weights FILE or --set pretrained=false")
        self.fill(backbone, self._local or _fetch(repository), name)

    def fill(self, module: nn.Module, path: Path, what: str, prefix: str = "") -> None:
        """Tensors that the module has no place for, such as a classifier, are ignored."""
        try:
            with safe_open(path, "pt") as file:
                stored = set(file.keys())
                for key, tensor in module.state_dict().items():
                    if prefix + key in stored and file.get_slice(prefix + key).get_shape() == list(tensor.shape):
                        tensor.copy_(file.get_tensor(prefix + key))
                    elif not key.endswith("num_batches_tracked"):
                        raise ShipsightError(
                            f"{path} has no weights for {what}: '{key}' is missing or of another shape"
                        )
        except (SafetensorError, OSError) as error:
            cause = first_line(error)
            raise ShipsightError(f"can't read weights from {path}, which must be safetensors: {cause}") from None
        with path.open("rb") as content:
            self.digest += hashlib.file_digest(content, "sha256").hexdigest()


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

"""Fills a new network with pretrained weights."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from shipsight.core.errors import ShipsightError, first_line
from shipsight.core.hub import fetch
from shipsight.fitting import siglip
from shipsight.nn.encoders.siglip import build_siglip

Tensors = dict[str, Tensor]

_FILE = "model.safetensors"


class Weights:
    """Where a new network's first weights come from. This kind gives none, for a network that a file will fill."""

    @property
    def digest(self) -> str:
        """Of all that has been loaded."""
        return ""

    def fill_backbone(self, backbone: Any) -> None:
        pass

    def fill_siglip(self, tower: nn.Module, folder: Path | None) -> None:
        pass

    def fill(self, module: nn.Module, path: Path, what: str, prefix: str = "") -> None:
        pass


class Pretrained(Weights):
    def __init__(self, local: Path | None, option: str = "--weights FILE") -> None:
        """`option` is how the user would pass their own copy."""
        self._local, self._option = local / _FILE if local and local.is_dir() else local, option
        self._loaded: list[Path] = []
        self._digest_of = cache(_file_digest)

    @property
    def digest(self) -> str:
        return "".join(map(self._digest_of, self._loaded))

    def fill_backbone(self, backbone: Any) -> None:
        name, repository = backbone.pretrained_cfg["architecture"], backbone.pretrained_cfg.get("hf_hub_id")
        if not (self._local or repository):
            raise ShipsightError(f"{name} has no published weights; pass --weights FILE or --set pretrained=false")
        self.fill(backbone, self._local or fetch(repository, [_FILE], self._option) / _FILE, name)

    def fill_siglip(self, tower: nn.Module, folder: Path | None) -> None:
        self.fill(tower, siglip.find(folder) / _FILE, "SigLIP 2", "vision_model.", siglip.in_timm_layout)

    def fill(
        self, module: nn.Module, path: Path, what: str, prefix: str = "", convert: Callable[[Tensors], Tensors] = dict
    ) -> None:
        """Tensors that the module has no place for, such as a classifier, are ignored."""
        try:
            with safe_open(path, "pt") as file:
                keys = [key for key in file.keys() if key.startswith(prefix)]  # noqa: SIM118
                stored = convert({key.removeprefix(prefix): file.get_tensor(key) for key in keys})
        except (SafetensorError, OSError) as error:
            cause = first_line(error)
            raise ShipsightError(f"can't read weights from {path}, which must be safetensors: {cause}") from None
        for key, tensor in module.state_dict().items():
            if key in stored and stored[key].shape == tensor.shape:
                tensor.copy_(stored[key])
            elif not key.endswith("num_batches_tracked"):
                raise ShipsightError(f"{path} has no weights for {what}: '{key}' is missing or of another shape")
        self._loaded.append(path)


def _file_digest(path: Path) -> str:
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def tensors_digest(tensors: Tensors) -> str:
    digest = hashlib.sha256()
    for key, tensor in tensors.items():
        digest.update(key.encode())
        digest.update(tensor.cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def pretrained_siglip(weights: Weights, folder: Path | None) -> Any:
    tower = build_siglip()
    weights.fill_siglip(tower, folder)
    return tower

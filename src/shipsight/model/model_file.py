"""The model file: safetensors, with our metadata as JSON under one key."""

from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from shipsight.core.errors import ShipsightError
from shipsight.core.outputs import check_destination, write_whole
from shipsight.fitting.pretrained import Weights
from shipsight.methods import method_named
from shipsight.methods.finder.settings import FinderConfig, finder_network
from shipsight.model.calibrated_network import CalibratedNetwork
from shipsight.model.exemplars import Exemplars
from shipsight.model.metadata import FORMAT_VERSION, METADATA_KEY, MODEL_SIGNATURE, FinderRecord, Metadata
from shipsight.model.migration import migrate
from shipsight.model.model import Model
from shipsight.model.training_photos import TrainingPhotos
from shipsight.nn.folding import fold_batch_norms
from shipsight.nn.judge import Judge
from shipsight.nn.networks.finder import FinderNetwork
from shipsight.nn.novelty import Novelty
from shipsight.runtime.devices import choose_device
from shipsight.runtime.torch_runtime import TorchRuntime

# The stored name of each part of `TrainingPhotos`.
_PHOTO_KEYS = {"sketches": "seen", "radii": "seen_radii", "remembered": "remembered"}
_FINDER, _EXEMPLARS = "finder.", "exemplars."


def write_model(path: Path, model: Model) -> None:
    sketches = {key: torch.tensor(getattr(model.training_photos, part)) for part, key in _PHOTO_KEYS.items()}
    finder = model.finder_network.state_dict(prefix=_FINDER) if model.finder else {}
    kept = vars(model.exemplars) if model.exemplars else {}
    exemplars = {_EXEMPLARS + name: torch.tensor(part) for name, part in kept.items()}
    tensors = model.network.state_dict() | finder | sketches | exemplars
    stored = {key: tensor.cpu().contiguous() for key, tensor in tensors.items()}
    check_destination(path, MODEL_SIGNATURE, "model")
    write_whole(path, save(stored, {METADATA_KEY: model.metadata.stored()}))


def read_model(path: Path, device: str) -> Model:
    metadata, tensors = _read(path)
    method = method_named(metadata.method)
    config = method.configure(metadata.settings)
    try:
        tensors = migrate(tensors, metadata.method, metadata.format_version)
        parts = {part: tensors.pop(key).numpy() for part, key in _PHOTO_KEYS.items() if key in tensors}
        photos = TrainingPhotos.stored(parts["sketches"], parts.get("radii"), parts.get("remembered", np.empty(0, "f")))
        novelty = Novelty(*(tensors[f"novelty.{part}"] for part in ("centre", "memory", "inverse", "generic", "basis")))
        finder = _take_finder(metadata.finder, tensors) if metadata.finder else None
        kept = {name: part.numpy() for name, part in _take(_EXEMPLARS, tensors).items()}
        exemplars = Exemplars(**kept) if kept else None
        judge = Judge(len(novelty.centre)) if "judge.linear.bias" in tensors else None
        network = CalibratedNetwork(
            method.network(config, len(metadata.classes), Weights()), novelty, metadata.calibration, judge
        )
        network.load_state_dict(tensors)
    except (KeyError, RuntimeError, ValueError, TypeError, AssertionError):
        raise ShipsightError(f"{path} is damaged: its weights don't match its metadata") from None
    metadata = metadata.model_copy(update={"format_version": FORMAT_VERSION})
    place = choose_device(device)
    finding = TorchRuntime(finder, place) if finder else None
    return Model(metadata, TorchRuntime(network, place), photos, finding, exemplars)


def _take_finder(record: FinderRecord, tensors: dict[str, Tensor]) -> FinderNetwork:
    finder = finder_network(FinderConfig.model_validate(record.settings), Weights())
    fold_batch_norms(finder)
    finder.load_state_dict(_take(_FINDER, tensors))
    return finder


def _take(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensors.pop(key) for key in list(tensors) if key.startswith(prefix)}


def _read(path: Path) -> tuple[Metadata, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = Metadata.from_stored(file.metadata()[METADATA_KEY], path)
            # Copied, so that the model outlives changes to its file.
            return metadata, {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
    except SafetensorError:
        raise ShipsightError(f"{path} is truncated or damaged; copy it again") from None

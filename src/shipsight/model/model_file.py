"""The model file: safetensors, with our metadata as JSON under one key."""

from copy import deepcopy
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from shipsight.core.outputs import check_destination, write_whole
from shipsight.fitting.pretrained import Weights
from shipsight.methods import method_named
from shipsight.methods.finder.settings import FinderConfig, finder_network
from shipsight.model.calibrated_network import CalibratedNetwork
from shipsight.model.metadata import FORMAT_VERSION, METADATA_KEY, MODEL_SIGNATURE, FinderRecord
from shipsight.model.migration import migrate
from shipsight.model.model import Model
from shipsight.model.stored import EXEMPLARS, PHOTO_KEYS, StoredModel, mismatched
from shipsight.nn.folding import fold_batch_norms
from shipsight.nn.judge import Judge
from shipsight.nn.networks.finder import FinderNetwork
from shipsight.nn.novelty import Novelty
from shipsight.runtime.devices import choose_device
from shipsight.runtime.torch_runtime import TorchRuntime

_FINDER = "finder."


def write_model(path: Path, model: Model) -> None:
    sketches = {key: torch.tensor(getattr(model.training_photos, part)) for part, key in PHOTO_KEYS.items()}
    finder = model.finder_network.state_dict(prefix=_FINDER) if model.finder else {}
    kept = vars(model.exemplars) if model.exemplars else {}
    exemplars = {EXEMPLARS + name: torch.tensor(part) for name, part in kept.items()}
    tensors = _halved(model.network.state_dict()) | finder | sketches | exemplars
    stored = {key: tensor.cpu().contiguous() for key, tensor in tensors.items()}
    check_destination(path, MODEL_SIGNATURE, "model")
    write_whole(path, save(stored, {METADATA_KEY: model.metadata.stored()}))


def _halved(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """A machine without bfloat16 holds the rounded matrices in float32, which would double the file."""
    matrices = {key: part for key, part in tensors.items() if key.startswith("network.") and part.ndim > 1}
    rounded = {key: part.bfloat16() for key, part in matrices.items() if part.dtype == torch.float32}
    return tensors | {key: part for key, part in rounded.items() if torch.equal(part.float(), tensors[key])}


def build_model(stored: StoredModel, device: str) -> Model:
    metadata = stored.metadata
    method = method_named(metadata.method)
    config = method.configure(metadata.settings)
    try:
        tensors = {
            key: part
            for key, part in load(stored.content).items()
            if not key.startswith(EXEMPLARS) and key not in PHOTO_KEYS.values()
        }
        tensors = migrate(tensors, metadata.method, metadata.format_version)
        novelty = Novelty(*(tensors[f"novelty.{part}"] for part in ("centre", "memory", "inverse", "generic", "basis")))
        finder = _take_finder(metadata.finder, tensors) if metadata.finder else None
        judge = Judge(len(novelty.centre)) if "judge.linear.bias" in tensors else None
        network = CalibratedNetwork(
            method.network(config, len(metadata.classes), Weights()), novelty, metadata.calibration, judge
        )
        if metadata.calibration.early_exit:
            network.network.glance_classifier = deepcopy(network.network.classifier)
        network.load_state_dict(tensors)
    except KeyError, RuntimeError, ValueError, TypeError, AssertionError, AttributeError, SafetensorError:
        raise mismatched(stored.path) from None
    metadata = metadata.model_copy(update={"format_version": FORMAT_VERSION})
    place = choose_device(device)
    finding = TorchRuntime(finder, place) if finder else None
    return Model(metadata, TorchRuntime(network, place), stored.training_photos, finding, stored.exemplars)


def _take_finder(record: FinderRecord, tensors: dict[str, Tensor]) -> FinderNetwork:
    finder = finder_network(FinderConfig.model_validate(record.settings), Weights())
    fold_batch_norms(finder)
    finder.load_state_dict(_take(_FINDER, tensors))
    return finder


def _take(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {key.removeprefix(prefix): tensors.pop(key) for key in list(tensors) if key.startswith(prefix)}

"""The model file: safetensors, with our metadata as JSON under one key."""

from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from shipsight.core.errors import ShipsightError
from shipsight.core.metadata import METADATA_KEY, MODEL_SIGNATURE, Metadata
from shipsight.core.outputs import check_destination, write_whole
from shipsight.data.fingerprints import SKETCH_WIDTH
from shipsight.methods import method_named
from shipsight.nn.novelty import Novelty
from shipsight.nn.verdict import CalibratedNetwork
from shipsight.recognizer.migration import from_version_1
from shipsight.recognizer.seen import SeenPhotos
from shipsight.training.pretrained import Weights


def write_model(path: Path, metadata: Metadata, model: CalibratedNetwork, seen: SeenPhotos) -> None:
    check_destination(path, MODEL_SIGNATURE, "model")
    tensors = model.state_dict() | {"seen": torch.tensor(seen.sketches), "remembered": torch.tensor(seen.remembered)}
    stored = {key: tensor.cpu().contiguous() for key, tensor in tensors.items()}
    write_whole(path, save(stored, {METADATA_KEY: metadata.stored()}))


def read_model(path: Path) -> tuple[Metadata, CalibratedNetwork, SeenPhotos]:
    metadata, tensors = _read(path)
    method = method_named(metadata.method)
    config = method.configure(metadata.settings)
    try:
        sketches = tensors.pop("seen"), tensors.pop("remembered", torch.empty(0))
        seen = SeenPhotos(*(part.view(-1, SKETCH_WIDTH).numpy() for part in sketches))
        network = method.network(config, len(metadata.classes), Weights())
        if metadata.format_version == 1:
            tensors, metadata.format_version = from_version_1(tensors, network), 2
        novelty = Novelty(*(tensors[f"novelty.{part}"] for part in ("centre", "memory", "inverse", "gist", "basis")))
        model = CalibratedNetwork(network, novelty, metadata.calibration)
        model.load_state_dict(tensors)
    except (KeyError, RuntimeError):
        raise ShipsightError(f"{path} is damaged: its weights don't match its metadata") from None
    return metadata, model, seen


def _read(path: Path) -> tuple[Metadata, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt") as file:
            metadata = Metadata.from_stored(file.metadata()[METADATA_KEY], path)
            # Copied, so that the model outlives changes to its file.
            return metadata, {key: file.get_tensor(key).clone() for key in file.keys()}  # noqa: SIM118
    except SafetensorError:
        raise ShipsightError(f"{path} is truncated or damaged; copy it again") from None

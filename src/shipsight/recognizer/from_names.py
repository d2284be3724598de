"""Class names in, an uncalibrated recogniser out."""

import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath
from shipsight.core.metadata import DEFAULT_UNKNOWN_RATE, MODEL_SIGNATURE, Calibration, Metadata, Scale, UsualView
from shipsight.core.outputs import check_destination
from shipsight.core.results import ClassEstimate, TrainingReport
from shipsight.data.fingerprints import SKETCH_WIDTH
from shipsight.data.labels import unify_labels
from shipsight.methods.names import NAMES
from shipsight.nn.novelty import Novelty
from shipsight.nn.siglip import LOGIT_SCALE
from shipsight.nn.verdict import CalibratedNetwork
from shipsight.recognizer.calibration import BLANK_LEVELS, LEAST_SIDE, preprocessing_of
from shipsight.recognizer.recognizer import Recognizer
from shipsight.recognizer.samples import MAX_CLASSES
from shipsight.recognizer.seen import SeenPhotos
from shipsight.recognizer.torch_backend import TorchBackend
from shipsight.training.devices import choose_device
from shipsight.training.pretrained import Pretrained
from shipsight.training.siglip import embed_names

# Photos score above 0.1 with their own name, and under 0.07 with that of something else altogether.
_LEAST_COSINE, _COSINE_SPREAD = 0.085, 0.015


def train_from_names(
    names: str | Sequence[str], out: StrPath | None = None, *, weights: StrPath | None = None, device: str = "auto"
) -> Recognizer:
    """`names` is a list, or text with commas. `weights` is a folder with SigLIP 2's files, for use with no network."""
    start, processor = time.perf_counter(), choose_device(device)
    spellings, _ = unify_labels(
        name for name in (names.split(",") if isinstance(names, str) else names) if name.strip()
    )
    classes = sorted(set(spellings.values()))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ShipsightError(f"give from 2 to {MAX_CLASSES:,} different names with commas between, such as tug,ferry")
    if out is not None:
        check_destination(Path(out), MODEL_SIGNATURE, "model")
    config = NAMES.configure({"siglip_weights": weights})
    embeddings = embed_names(classes, config.siglip_weights, processor)
    network = NAMES.network(config, len(classes), Pretrained(None))
    network.names.copy_(embeddings)

    # With no photos there is nothing to be novel against, so only the best cosine feeds the unknown score.
    novelty = Novelty.remembering(torch.zeros(1, embeddings.shape[1]), slice(1))
    calibration = Calibration(
        temperature=1 / LOGIT_SCALE,
        calibrated=False,
        top_score=Scale(mean=_LEAST_COSINE, spread=_COSINE_SPREAD),
        variance=Scale(mean=float(novelty(embeddings.cpu())[0][0]), spread=1),
        distance=Scale(mean=0, spread=1),
        blank_below=BLANK_LEVELS,
        usual_view=UsualView(least_side=LEAST_SIDE),
        known_scores=[0],
        unknown_rate=DEFAULT_UNKNOWN_RATE,
    )
    report = TrainingReport(
        method=NAMES.name,
        photos=0,
        groups=0,
        estimated_macro_accuracy=None,
        interval=None,
        calibrated=False,
        basis="It was built from names alone, so its accuracy is not known and its confidence is uncalibrated.",
        per_class=[ClassEstimate(label=name, photos=0, groups=0, too_few=True) for name in classes],
    )
    metadata = Metadata(
        method=NAMES.name,
        settings=config.model_dump(mode="json"),
        seed=0,
        classes=classes,
        preprocessing=preprocessing_of(network),
        calibration=calibration,
        training=report,
    )
    nothing = np.empty((0, SKETCH_WIDTH), np.float32)
    backend = TorchBackend(CalibratedNetwork(network, novelty, calibration), processor)
    recognizer = Recognizer(metadata, backend, SeenPhotos(nothing, nothing))
    if out is not None:
        recognizer.save(out)
    report.seconds = time.perf_counter() - start
    return recognizer

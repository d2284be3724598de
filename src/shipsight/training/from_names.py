"""Class names in, an uncalibrated recogniser out."""

from collections.abc import Sequence

import numpy as np
import torch

from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath
from shipsight.data.labels import unify_labels
from shipsight.fitting.pretrained import Pretrained
from shipsight.fitting.siglip import embed_names
from shipsight.methods.default.names import NAMES
from shipsight.model.calibrated_network import CalibratedNetwork
from shipsight.model.calibration import DEFAULT_UNKNOWN_RATE, Calibration, Scale, UsualView
from shipsight.model.metadata import Metadata
from shipsight.model.model import Model
from shipsight.model.report import ClassEstimate, TrainingReport
from shipsight.model.training_photos import TrainingPhotos
from shipsight.nn.encoders.siglip import LOGIT_SCALE
from shipsight.nn.novelty import Novelty
from shipsight.recognizer import Recognizer
from shipsight.runtime.torch_runtime import TorchRuntime
from shipsight.training.calibration import BLANK_LEVELS, LEAST_SIDE, preprocessing_of
from shipsight.training.run import Run
from shipsight.training.samples import MAX_CLASSES

# Photos score above 0.1 with their own name, and under 0.07 with that of something else altogether.
_LEAST_COSINE, _COSINE_SPREAD = 0.085, 0.015


def train_from_names(
    names: str | Sequence[str], out: StrPath | None = None, *, weights: StrPath | None = None, device: str = "auto"
) -> Recognizer:
    """`names` is a list, or text with commas. `weights` is a folder with SigLIP 2's files, for use with no network."""
    run = Run(NAMES, {"siglip_weights": weights}, out, device=device)
    spellings, _ = unify_labels(
        name for name in (names.split(",") if isinstance(names, str) else names) if name.strip()
    )
    classes = sorted(set(spellings.values()))
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise ShipsightError(f"give from 2 to {MAX_CLASSES:,} different names with commas between, such as tug,ferry")
    config = run.config
    embeddings = embed_names(classes, config.siglip_weights, run.device)
    network = NAMES.network(config, len(classes), Pretrained(None))
    network.head.names.copy_(embeddings)

    # With no photos there is nothing to be novel against, so only the best cosine counts in the unknown score.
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
    nothing = np.empty(0, np.float32)
    runtime = TorchRuntime(CalibratedNetwork(network, novelty, calibration), run.device)
    return run.finish(Model(metadata, runtime, TrainingPhotos.stored(nothing, nothing, nothing)))

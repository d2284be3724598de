"""What every fit hands to the calibrator."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from shipsight.fitting.job import Sample

# Training photos remembered for the unknown score, at most.
MEMORY_SIZE = 1024


class Described(NamedTuple):
    """Samples, with all that a frozen network makes of them."""

    samples: list[Sample]
    features: Tensor
    summaries: Tensor  # that class names are compared with
    glances: Tensor  # the features without the zoom. They have no width if the network can't stop there.


@dataclass(frozen=True)
class HeldOutOutputs:
    """The output for samples whose group the classifier was not fitted on, and embeddings to remember."""

    samples: list[Sample]
    logits: Tensor
    embeddings: Tensor
    remembered: list[Sample]
    memory: Tensor
    basis: str  # completes "Estimated by ..."
    fallback_temperature: float  # for a set too small to leave any photo out
    in_sample: bool = False  # Such a set had to be scored by a classifier fitted on it.
    boxes: np.ndarray | None = None  # around the photos' subjects, in fractions, where the method finds them
    burst_logits: Tensor | None = None  # with only each sample's burst left out, where the method can tell
    teacher_free_logits: Tensor | None = None  # for the estimate, where a teacher has had a hand in `logits`
    taught: Described | None = None  # the training samples, where the classifier can be fitted again from them

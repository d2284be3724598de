"""Between a fit's samples and the exemplars that its model keeps."""

from pathlib import Path

import numpy as np
import torch

from shipsight.data.examples import Example
from shipsight.data.splits import balanced_sample
from shipsight.fitting.closed_form.ridge import EXACT_LIMIT
from shipsight.fitting.held_out import Described
from shipsight.fitting.job import Sample, bursts_of, groups_of, labels_of
from shipsight.model.exemplars import Exemplars


def exemplars_of(taught: Described, sketches: np.ndarray) -> Exemplars:
    kept = balanced_sample(labels_of(taught.samples), EXACT_LIMIT)
    samples = [taught.samples[at] for at in kept]
    return Exemplars.of(
        taught.features[kept].numpy(),
        taught.glances[kept].numpy(),
        summaries=taught.summaries[kept].half().numpy(),
        labels=labels_of(samples),
        groups=groups_of(samples),
        bursts=bursts_of(samples),
        group_keys=np.array([sample.group_key for sample in samples]),
        digests=np.array([list(bytes.fromhex(sample.digest)) for sample in samples], np.uint8),
        sketches=sketches[kept],
    )


def described_by(exemplars: Exemplars, classes: list[str]) -> Described:
    """The samples have no photo."""
    rows = zip(exemplars.labels.tolist(), exemplars.groups.tolist(), exemplars.bursts.tolist(), strict=True)
    samples = [
        Sample(Example(Path(), classes[label]), label, group, burst, digest.tobytes().hex(), group_key=int(key))
        for (label, group, burst), digest, key in zip(rows, exemplars.digests, exemplars.group_keys, strict=True)
    ]
    features, glances = (torch.from_numpy(part).half() for part in (exemplars.features, exemplars.glances))
    return Described(samples, features, torch.tensor(exemplars.summaries).float(), glances)

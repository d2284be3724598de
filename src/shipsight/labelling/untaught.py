"""Describes photos with the default method's backbone, for labelling that starts with no model."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from shipsight.core.errors import Unreadable
from shipsight.core.progress import Progress
from shipsight.data.examples import Dataset, Example
from shipsight.data.fingerprints import fingerprint_all
from shipsight.fitting.closed_form.features import extract_features
from shipsight.fitting.job import Job, Sample
from shipsight.fitting.pretrained import Pretrained
from shipsight.inference.descriptions import Description, folded
from shipsight.methods.default.zoom_bilinear import ZOOM_BILINEAR
from shipsight.runtime.devices import choose_device


class UntaughtDescriber:
    def __init__(self, weights: Path | None, device: str, progress: Progress) -> None:
        self._job = Job([], [], [], 0, choose_device(device), Pretrained(weights), progress)
        self._network, self._has_axes = ZOOM_BILINEAR.network(ZOOM_BILINEAR.config(), 1, self._job.weights), False

    def describe(self, paths: Sequence[Path]) -> Iterator[Description | Unreadable]:
        """The first photos that it is given set the pooling's axes."""
        dataset, progress = (
            Dataset([Example(path, "") for path in paths]),
            Progress() if self._has_axes else self._job.progress,
        )
        marks = fingerprint_all(dataset, progress)
        samples = [Sample(example, 0, 0, 0, mark.digest) for example, mark in zip(dataset.examples, marks, strict=True)]
        samples.sort(key=lambda sample: sample.digest)
        found: dict[str | None, Description | Unreadable] = {item.path: item for item in dataset.unreadable}
        if samples:
            job = replace(self._job, train=samples, progress=progress)
            features = extract_features(self._network, job, not self._has_axes, glances=False).features.numpy()
            self._has_axes = True
            found |= {
                str(item.example.path): Description(folded(row)) for item, row in zip(samples, features, strict=True)
            }
        return (found[str(path)] for path in paths)

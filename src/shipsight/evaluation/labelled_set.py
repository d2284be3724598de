"""The labelled photos that a model is measured on."""

from dataclasses import dataclass

import numpy as np

from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath
from shipsight.core.images import Crop
from shipsight.core.progress import Progress
from shipsight.core.words import some
from shipsight.data.examples import Dataset, Split
from shipsight.data.fingerprints import Fingerprint, fingerprint_some
from shipsight.data.groups import Grouping
from shipsight.data.sources import Sources, read_sources
from shipsight.data.splits import outside_groups_of
from shipsight.model.model import Model


@dataclass(frozen=True)
class LabelledSet:
    dataset: Dataset
    fingerprints: list[Fingerprint]
    grouping: Grouping

    @property
    def crops(self) -> list[Crop]:
        return [example.crop for example in self.dataset.examples]

    @property
    def names(self) -> np.ndarray:
        """The true labels."""
        return np.array([example.label for example in self.dataset.examples], object)

    def trained_on(self, model: Model) -> np.ndarray:
        return model.training_photos.among(self.fingerprints, self.grouping.bursts)

    def new_to(self, model: Model) -> np.ndarray:
        """Another frame of a training photo's burst is no fairer than the photo itself."""
        return outside_groups_of(self.trained_on(model), self.grouping.groups)


def read_labelled_set(
    data: Sources, split: Split | None, images: StrPath | None, classes: list[str], progress: Progress
) -> LabelledSet:
    dataset = read_sources(data, images, classes)
    present = {example.split or "train" for example in dataset.examples}
    listed = len(dataset.examples)
    chosen = split or next(name for name in ("test", "val", "train") if name in present)
    if chosen not in present:
        raise ShipsightError(f"the data has no '{chosen}' split, only {some(sorted(present))}")
    dataset.examples = [example for example in dataset.examples if example.split in (chosen, None)]
    if len(dataset.examples) < listed:
        dataset.notes.append(f"Evaluated the {chosen} split.")
    fingerprints = fingerprint_some(dataset, progress)
    return LabelledSet(dataset, fingerprints, Grouping.of(dataset.examples, fingerprints))

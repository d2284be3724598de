"""The labelled photos that a model is measured on."""

from dataclasses import dataclass

import numpy as np

from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath
from shipsight.core.images import Crop
from shipsight.core.progress import Progress
from shipsight.core.words import count, some
from shipsight.data.examples import AnnotatedImage, Dataset, Example, Sources, Split
from shipsight.data.fingerprints import Fingerprint, fingerprint_some
from shipsight.data.groups import Grouping
from shipsight.data.sources import read_sources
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
    dataset.examples = chosen_split(dataset.examples, split, dataset.notes)
    fingerprints = fingerprint_some(dataset, progress)
    return LabelledSet(dataset, fingerprints, Grouping.of(dataset.examples, fingerprints))


def chosen_split[Entry: (Example, AnnotatedImage)](
    entries: list[Entry], split: Split | None, notes: list[str]
) -> list[Entry]:
    present = {entry.split or "train" for entry in entries}
    chosen = split or next(name for name in ("test", "val", "train") if name in present)
    if chosen not in present:
        raise ShipsightError(f"the data has no '{chosen}' split, only {some(sorted(present))}")
    kept = [entry for entry in entries if entry.split in (chosen, None)]
    if len(kept) < len(entries):
        notes.append(f"Evaluated the {chosen} split.")
    return kept


def note_on_training_photos(left_out: int, only_those: bool) -> list[str]:
    if only_those:
        return [
            "The model was trained on all of these photos, or on their copies or groups, so the figures say nothing "
            "of new ones. Evaluate it on other photos."
        ]
    return [f"Left out {count(left_out, 'photo')} that the model was trained on, or their copies or groups."] * bool(
        left_out
    )

"""From the user's data sets to the samples that a method trains on."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from shipsight.core.errors import ShipsightError
from shipsight.core.progress import Progress
from shipsight.core.words import count, some
from shipsight.data.examples import Dataset
from shipsight.data.fingerprints import Fingerprint, fingerprint_all, sketches_of
from shipsight.data.groups import Grouping, content_order, describe_overlaps, renumbered
from shipsight.fitting.job import Sample
from shipsight.model.exemplars import group_key

MAX_CLASSES = 2000


@dataclass(frozen=True)
class Samples:
    classes: list[str]
    train: list[Sample]
    val: list[Sample]
    fingerprints: dict[str, Fingerprint]  # by digest
    score_all: bool = False  # Every photo needs a left-out score, however many there are.

    def sketches_of(self, samples: list[Sample]) -> np.ndarray:
        return sketches_of([self.fingerprints[sample.digest] for sample in samples])


def select_samples(dataset: Dataset, progress: Progress, least_classes: int = 2, known: Iterable[str] = ()) -> Samples:
    """Also adds what was used and left out to the data set's notes. `known` are classes that need no photo here."""
    listed = _classes(dataset, least_classes)
    fingerprints = fingerprint_all(dataset, progress)
    classes = sorted({*_classes(dataset, least_classes), *known})
    if lost := sorted(set(listed) - set(classes)):
        dataset.notes.append(f"Left out {some(lost)}: no training photo could be read.")
    return samples_from(dataset, fingerprints, classes)


def samples_from(dataset: Dataset, fingerprints: list[Fingerprint], classes: list[str] | None = None) -> Samples:
    classes, examples = classes or _classes(dataset), dataset.examples
    grouping = Grouping.of(examples, fingerprints)
    groups = grouping.groups
    dataset.notes += describe_overlaps(examples, grouping)

    index_of = {name: index for index, name in enumerate(classes)}
    order = content_order(examples, fingerprints)
    train = [at for at in order if examples[at].split in (None, "train")]
    taught = set(groups[train].tolist())
    all_val = [at for at in order if examples[at].split == "val"]
    val = [at for at in all_val if examples[at].label in index_of and groups[at] not in taught]

    present = {examples[at].label for at in train}
    dataset.notes.append(f"Training on {count(len(train), 'example')} of {count(len(present), 'class')}.")
    if all_val:
        skipped = len(all_val) - len(val)
        reason = f" ({skipped} more share a group with training photos or have another class)" if skipped else ""
        dataset.notes.append(f"Checking with {count(len(val), 'validation example')}{reason}.")
    if tests := len(examples) - len(train) - len(all_val):
        dataset.notes.append(f"Keeping {count(tests, 'test example')} aside for `shipsight evaluate`.")

    def sample(at: int, group: int, burst: int) -> Sample:
        example, item = examples[at], fingerprints[at]
        label, key = index_of[example.label], group_key(example.group)
        return Sample(example, label, group, burst, item.digest, item.aspect, item.contrast, key)

    used = train + val
    samples = list(map(sample, used, renumbered(groups[used]), renumbered(grouping.bursts[used]), strict=True))
    return Samples(classes, samples[: len(train)], samples[len(train) :], {item.digest: item for item in fingerprints})


def _classes(dataset: Dataset, least: int = 2) -> list[str]:
    classes = sorted({example.label for example in dataset.examples if example.split in (None, "train")})
    if len(classes) < least:
        found = f"only one class, '{classes[0]}'" if classes else "no photos outside the validation and test splits"
        if dataset.unreadable:
            first = dataset.unreadable[0]
            found = f"{count(len(classes), 'class')} with readable photos ({first.path}: {first.error})"
        raise ShipsightError(f"training needs at least two classes, or boxes of one, but found {found}")
    if len(classes) > MAX_CLASSES:
        raise ShipsightError(f"{len(classes):,} classes is more than the limit of {MAX_CLASSES:,}; check the labels")
    return classes

"""Groups examples that are not independent, so that no split or fold separates them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shipsight.core.words import count, some
from shipsight.data.copies import find_copies
from shipsight.data.examples import Example
from shipsight.data.fingerprints import Fingerprint
from shipsight.data.labels import label_key
from shipsight.data.links import Pair, components, sharing

BURST_SECONDS = 10
# Neighbouring files count as video frames when they are this much closer than any photo of another class.
_FRAME_RATIO, _FRAME_CORRELATION, _FRAME_RIVALS = 0.4, 0.9, 256


@dataclass(frozen=True)
class Grouping:
    """Which examples belong together. Each array has a number for each example."""

    copies: list[Pair]
    bursts: np.ndarray  # shared by copies, boxes of one photo, and shots of one moment
    groups: np.ndarray  # the bursts, joined by the groups that the user named

    @classmethod
    def of(cls, examples: list[Example], fingerprints: list[Fingerprint]) -> Grouping:
        copies = find_copies(fingerprints)
        bursts = _assign_bursts(examples, fingerprints, copies)
        links = [*sharing(bursts.tolist()), *sharing(item.group and label_key(item.group) for item in examples)]
        return cls(copies, bursts, components(links, len(examples)))


def content_order(examples: list[Example], fingerprints: list[Fingerprint]) -> list[int]:
    """Positions in an order that neither file names nor the order of listing can change."""
    return sorted(range(len(examples)), key=lambda at: (fingerprints[at].digest, examples[at].label))


def renumbered(keys: np.ndarray) -> list[int]:
    """From 0, in order of first appearance."""
    numbers: dict[int, int] = {}
    return [numbers.setdefault(key, len(numbers)) for key in keys.tolist()]


def _assign_bursts(examples: list[Example], fingerprints: list[Fingerprint], copies: list[Pair]) -> np.ndarray:
    pairs = [
        *copies,
        *sharing(example.path for example in examples),
        *sharing(map(_roboflow_original, examples)),
        *_bursts(examples, fingerprints),
        *_video_frames(examples, fingerprints),
    ]
    return components(pairs, len(examples))


def describe_overlaps(examples: list[Example], grouping: Grouping) -> list[str]:
    """Notes on photos under two labels, and on groups that the user's own split separates."""
    notes, copies, groups = [], grouping.copies, grouping.groups
    if grouped := len(examples) - len(np.unique(groups)):
        notes.append(
            f"Kept {count(grouped, 'example')} with the copy, burst, photo or named group that each belongs to."
        )
    conflicts = [
        f"{first.path} ({first.label}) and {second.path} ({second.label})"
        for first, second in _mixed(examples, components(copies, len(examples)), [item.label for item in examples])
    ]
    if conflicts:
        notes.append(f"The same photo has two labels in {count(len(conflicts), 'case')}: {some(conflicts, 3)}.")
    leaks = [
        f"{first.path} and {second.path}"
        for first, second in _mixed(examples, groups, [example.split or "train" for example in examples])
    ]
    if leaks:
        notes.append(
            f"Your split leaks: it separates copies or members of one group in {count(len(leaks), 'case')}, "
            f"which flatters test figures: {some(leaks, 3)}."
        )
    return notes


def _mixed(examples: list[Example], groups: np.ndarray, values: list[str]) -> Iterable[tuple[Example, Example]]:
    """Two examples that disagree, from each group that has any."""
    links = [(a, b) for a, b in sharing(groups.tolist()) if values[a] != values[b]]
    return {a: (examples[a], examples[b]) for a, b in links}.values()


def _roboflow_original(example: Example) -> tuple[str, str] | None:
    """Roboflow names each augmented copy `<original>.rf.<hash>`."""
    original, found, _ = example.path.name.partition(".rf.")
    return (original, example.label) if found else None


def _bursts(examples: list[Example], fingerprints: list[Fingerprint]) -> Iterator[Pair]:
    shots = sorted(
        (example.label, item.camera, item.taken, index)
        for index, (example, item) in enumerate(zip(examples, fingerprints, strict=True))
        if item.taken is not None
    )
    return ((a[3], b[3]) for a, b in pairwise(shots) if a[:2] == b[:2] and b[2] - a[2] <= BURST_SECONDS)


def _video_frames(examples: list[Example], fingerprints: list[Fingerprint]) -> Iterator[Pair]:
    def look(index: int) -> np.ndarray:
        return fingerprints[index].thumbnail.astype(np.float32).ravel()

    sequences = defaultdict(list)
    for index, example in enumerate(examples):
        numbers = [int(digits) for digits in re.findall(r"\d+", example.path.stem)]
        name = re.sub(r"\d+", "", example.path.stem)
        sequences[example.label, example.path.parent, name].append((numbers, index))
    rivals = sorted(range(len(examples)), key=lambda index: fingerprints[index].digest)[:_FRAME_RIVALS]
    rival_looks = np.array([look(index) for index in rivals])
    rival_labels = np.array([examples[index].label for index in rivals])
    for (label, _, _), frames in sequences.items():
        if len(frames) < 2:
            continue
        others = rival_looks[rival_labels != label]
        for (_, a), (_, b) in pairwise(sorted(frames)):
            first, second = look(a) - look(a).mean(), look(b) - look(b).mean()
            if len(others) and first @ second > _FRAME_CORRELATION * np.linalg.norm(first) * np.linalg.norm(second):
                nearest_rival = np.linalg.norm(others - look(a), axis=1).min()
                if np.linalg.norm(look(a) - look(b)) < _FRAME_RATIO * nearest_rival:
                    yield a, b

"""Whole photos with boxes, as a set to teach or measure a finder on."""

from typing import NamedTuple

import numpy as np

from shipsight.core.progress import Progress
from shipsight.core.words import count
from shipsight.data.examples import AnnotatedImage, Dataset, Example
from shipsight.data.fingerprints import Fingerprint, fingerprint_all
from shipsight.data.groups import Grouping


class SceneSet(NamedTuple):
    images: list[AnnotatedImage]
    fingerprints: list[Fingerprint]  # of the whole photos
    grouping: Grouping


def read_scenes(images: list[AnnotatedImage], dataset: Dataset, progress: Progress) -> SceneSet:
    """What can't be read, or can't be trusted to be empty, is noted in the data set."""
    unlisted = sum(not image.listed for image in images)
    if 2 * unlisted > len(images):
        images = [image for image in images if image.listed]
        dataset.notes.append(
            f"Most photos have no annotation file, so those {count(unlisted, 'photo')} count as not yet labelled. "
            "To say that a photo is empty, give it an empty file."
        )
    whole = Dataset([Example(image.path, "", image.split, image.group) for image in images])
    fingerprints, known = fingerprint_all(whole, progress), {item.path for item in dataset.unreadable}
    dataset.unreadable += [item for item in whole.unreadable if item.path not in known]
    readable = {example.path for example in whole.examples}
    grouping = Grouping.of(whole.examples, fingerprints) if readable else Grouping([], *np.zeros((2, 0), int))
    return SceneSet([image for image in images if image.path in readable], fingerprints, grouping)

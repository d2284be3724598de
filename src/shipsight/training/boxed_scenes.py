"""The three sources of boxes for a finder: people, the recogniser's zoom, and the general detector."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from shipsight.core.boxes import areas_of, as_boxes, shares_inside, sizes_of
from shipsight.core.cache import FeatureCache
from shipsight.core.errors import Unreadable
from shipsight.core.images import WORKING_SIDE, load_photo
from shipsight.core.progress import Progress
from shipsight.data.labels import is_background
from shipsight.data.links import components, sharing
from shipsight.data.scenes import SceneSet
from shipsight.data.splits import balanced_sample
from shipsight.detection.detector import LEAST_SCORE, Detections
from shipsight.detection.general import GeneralDetector
from shipsight.explanation.explain import explain
from shipsight.fitting.job import Sample, labels_of
from shipsight.methods.finder.scenes import BoxedScene
from shipsight.model.model import Model
from shipsight.runtime.batching import Batcher
from shipsight.training.samples import Samples

_MOST_SUBJECTS = 600
# Only a detector's surest boxes are targets: on shore cameras, under a fifth of DETR's from 0.85 to 0.96 are right.
_SURE, _SUREST_SHARE = 0.97, 0.25
_DOUBTFUL = 0.8  # of its least score. From there up, a box is not background either.
_LARGEST_DOUBT = 0.1  # of the frame. A larger one would hide a whole quay from training.


def drawn_scenes(scenes: SceneSet, samples: Samples) -> list[BoxedScene]:
    """Photos whose crops share a group, as those of one passing do, share one too."""
    places = {image.path: at for at, image in enumerate(scenes.images)}
    by_group: dict[int, list[int]] = defaultdict(list)
    for sample in samples.train + samples.val:
        by_group[sample.group] += [places[sample.example.path]] if sample.example.path in places else []
    links = [*sharing(scenes.grouping.groups.tolist()), *((own[0], at) for own in by_group.values() for at in own)]
    boxed = []
    for image, mark, group in zip(scenes.images, scenes.fingerprints, components(links, len(places)), strict=True):
        objects = sorted(item for item in image.objects if not is_background(item.label))
        boxes = as_boxes(item.box for item in objects).clip(0, np.tile(mark.size, 2))
        labels = tuple(item.label for item, area in zip(objects, areas_of(boxes), strict=True) if area >= 1)
        boxes, crowds = boxes[areas_of(boxes) >= 1], as_boxes(image.crowds)
        boxed.append(
            BoxedScene(image.path, mark.digest, mark.size, boxes, labels, "people", crowds, group, image.split == "val")
        )
    return boxed


def zoomed_scenes(
    model: Model, samples: Samples, located: np.ndarray | None, wanted: Sequence[str], progress: Progress
) -> list[BoxedScene]:
    """Photos of the wanted classes. `located` has a box for each training sample, if the method gives any."""
    places = [at for at, item in enumerate(samples.train) if not item.example.box and item.example.label in wanted]
    if not places:
        return []
    places = [places[at] for at in balanced_sample(labels_of(samples.train)[places], _MOST_SUBJECTS)]
    chosen = [samples.train[at] for at in places]
    if located is None:
        explained = progress.track(explain(model, [item.example.crop for item in chosen]), "Locating", len(chosen))
        boxes = [None if isinstance(item, Unreadable) else np.array(item.box) for item in explained]
    else:
        boxes = list(located[places])

    def scene(sample: Sample, box: np.ndarray) -> BoxedScene:
        size, label = samples.fingerprints[sample.digest].size, sample.example.label
        found = BoxedScene(sample.example.path, sample.digest, size, box[None] * np.tile(size, 2), (label,), "zoom")
        return replace(found, boxes=as_boxes([]), labels=()) if is_background(label) else found

    return [scene(sample, box) for sample, box in zip(chosen, boxes, strict=True) if box is not None]


def detected_scenes(
    frames: SceneSet, detector: GeneralDetector, first_group: int, progress: Progress
) -> list[BoxedScene]:
    """Its answers are cached, so that a run that resumes doesn't wait for them again."""
    cache = FeatureCache(hashlib.sha256(detector.as_onnx()).hexdigest())
    cache.keep([mark.digest for mark in frames.fingerprints])

    def detect(at: int) -> Detections:
        digest = frames.fingerprints[at].digest
        if (stored := cache.get(digest)) is None:
            found = detector.find(load_photo(frames.images[at].path, side=2 * WORKING_SIDE).pixels, LEAST_SCORE)
            cache.put(digest, stored := found._asdict())
        return Detections(**stored)

    places = range(len(frames.images))
    found = list(progress.track(Batcher().each(places, detect), "Asking the general detector", len(places)))
    listed = [score for item in found for score in item.scores if score >= detector.min_score]
    least = min(_SURE, float(np.quantile(listed or [1], 1 - _SUREST_SHARE)))

    def scene(at: int) -> BoxedScene:
        mark, group = frames.fingerprints[at], first_group + frames.grouping.groups[at]
        boxes, scores = found[at].boxes * np.tile(mark.size, 2), found[at].scores
        sure = (scores >= least) & (areas_of(boxes) >= 1)
        is_part = shares_inside(boxes, boxes[sure]).max(1, initial=0) > 0.8
        is_small = sizes_of(boxes) < _LARGEST_DOUBT * max(mark.size)
        doubtful = boxes[~sure & ~is_part & is_small & (scores >= _DOUBTFUL * detector.min_score)]
        path, labels = frames.images[at].path, ("",) * sure.sum()
        return BoxedScene(path, mark.digest, mark.size, boxes[sure], labels, "detector", doubtful, group)

    return list(map(scene, places))

"""Unlabelled photos and videos: as examples for a recogniser, and as whole frames for a finder."""

import math
import statistics
import threading
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from shipsight.core.errors import ImageError, ShipsightError, Unreadable
from shipsight.core.files import VIDEO_SUFFIXES, StrPath, children, is_image_name, marker_of, walk
from shipsight.core.images import Crop, Photo, decode, image_size
from shipsight.core.parallel import map_ahead
from shipsight.core.progress import Progress
from shipsight.data.examples import AnnotatedImage, Example
from shipsight.data.splits import evenly
from shipsight.detection.framing import framed
from shipsight.detection.own import detector_for
from shipsight.inference.scenes import is_nameable, scene_side
from shipsight.model.model import Model

if TYPE_CHECKING:
    from shipsight.data.video.source import Source

_SECONDS_BETWEEN_FRAMES, _FRAMES_IN_GROUP, _MOST_SEARCHED = 2, 30, 1000
_SCENE_SIZE, _MEASURED = 1.5, 15


def is_footage(path: Path) -> bool:
    if path.is_dir():
        return all(is_image_name(entry.name) for entry in children(path))
    return _is_video(path) or is_image_name(path.name)


@dataclass(frozen=True)
class Footage:
    subjects: list[Path]  # photos that are each of one target
    scenes: list[Path]  # photos in which targets are yet to be found
    videos: list[Path]

    @classmethod
    def at(cls, paths: list[Path], usual_size: float = math.inf) -> Footage:
        """A folder holds scenes if its photos are far larger than `usual_size`, the root of a training photo's area."""
        videos, sets, loose = list[Path](), list[list[Path]](), list[Path]()
        for path in paths:
            if not path.exists():
                raise ShipsightError(f"{path}: no such file or folder")
            if not path.is_dir():
                (videos if _is_video(path) else loose).append(path)
                continue
            files = [place / name for place, names in walk(path) for name in names]
            # `watch` has drawn on its own video.
            filmed = [file for file in files if _is_video(file) and not marker_of(file.parent, "watch").exists()]
            sets.append([file for file in files if is_image_name(file.name)])
            if not (filmed or sets[-1]):
                raise ShipsightError(f"found no photos or videos at {path}")
            videos += filmed
        footage = cls([], [], videos)
        for photos in (*sets, loose):
            (footage.scenes if _size_of(photos) > _SCENE_SIZE * usual_size else footage.subjects).extend(photos)
        return footage

    def __bool__(self) -> bool:
        return bool(self.subjects or self.scenes or self.videos)

    def without(self, resolved: set[Path]) -> Footage:
        subjects, scenes = (
            [path for path in part if path.resolve() not in resolved] for part in (self.subjects, self.scenes)
        )
        return Footage(subjects, scenes, self.videos)


def unlabelled_examples(
    footage: Footage, model: Model, source: StrPath | None, scratch: Path, progress: Progress
) -> Iterator[Example]:
    """Subjects as they are, and the targets in scenes and videos framed as the training photos were."""
    yield from (Example(path, "") for path in footage.subjects)
    if not (footage.scenes or footage.videos):
        return
    detector = detector_for(model, source, progress, tiles=False)
    share = _MOST_SEARCHED // (len(footage.videos) + bool(footage.scenes)) + 1

    def targets_in(pictures: Iterable[np.ndarray], index: int, name: str) -> Iterator[Example]:
        searched = model.runtime.batcher.each(
            pictures, lambda pixels: (pixels, detector.find(pixels, detector.min_score))
        )
        for number, (pixels, (boxes, _)) in enumerate(progress.track(searched, f"Searching {name}")):
            for at in np.flatnonzero(is_nameable(model, pixels, boxes)).tolist():
                path = _saved(framed(pixels, boxes, at, model.metadata.framing), scratch / f"{index}-{number}-{at}.jpg")
                yield Example(path, "", group=f"video {index}, minute {number // _FRAMES_IN_GROUP}")

    for index, video in enumerate(footage.videos):
        opened = _opened(video)
        segments = opened.segments(max(_SECONDS_BETWEEN_FRAMES, (opened.seconds or 0) / share), progress.say, False)
        yield from targets_in((segment.pixels for segment in segments), index, video.name)
    if footage.scenes:
        stills = map_ahead(lambda path: decode(Crop(path), scene_side(model)), evenly(footage.scenes, share))
        yield from targets_in(_readable(stills, progress), len(footage.videos), "scenes")


def spread_of_frames(footage: Footage, most: int, scratch: Path, progress: Progress) -> list[AnnotatedImage]:
    """Up to `most`, from evenly through the scenes and the videos."""
    videos, frames = evenly(footage.videos, most), []
    for index, video in enumerate(videos):
        source = _opened(video)
        interval = max(1, (source.seconds or 0) * len(videos) / most)
        with closing(source.segments(interval, progress.say, previews=False)) as segments:
            for number, segment in enumerate(progress.track(segments, f"Reading {video.name}")):
                path = _saved(segment.pixels, scratch / f"{index}-{number}.jpg")
                frames.append(AnnotatedImage(path, group=f"video {index}, part {number // 5}"))
    return evenly([*map(AnnotatedImage, evenly(footage.scenes, most)), *frames], most)


def _size_of(photos: list[Path]) -> float:
    sizes = []
    for path in evenly(photos, _MEASURED):
        with suppress(ImageError):
            sizes.append(math.sqrt(math.prod(image_size(path))))
    return statistics.median(sizes or [0])


def _readable(stills: Iterable[Photo | Unreadable], progress: Progress) -> Iterator[np.ndarray]:
    for still in stills:
        if isinstance(still, Unreadable):
            progress.say(f"{still.path}: {still.error}")
        else:
            yield still.pixels


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _opened(video: Path) -> Source:
    from shipsight.data.video.source import Source

    return Source(str(video), threading.Event())


def _saved(pixels: np.ndarray, path: Path) -> Path:
    Image.fromarray(pixels).save(path, quality=95)
    return path

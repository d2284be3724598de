"""Unlabelled photos and videos: as examples for a recogniser, and as whole frames for a finder."""

import threading
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from shipsight.core.errors import ShipsightError
from shipsight.core.files import VIDEO_SUFFIXES, StrPath, children, expand_folders, is_image_name, walk
from shipsight.core.progress import Progress
from shipsight.data.examples import AnnotatedImage, Example
from shipsight.data.splits import evenly
from shipsight.detection.framing import framed
from shipsight.detection.own import detector_for
from shipsight.inference.scenes import is_nameable
from shipsight.model.model import Model

if TYPE_CHECKING:
    from shipsight.data.video.source import Source

_SECONDS_BETWEEN_FRAMES, _FRAMES_IN_GROUP = 2, 30


def is_footage(path: Path) -> bool:
    if path.is_dir():
        return all(is_image_name(entry.name) for entry in children(path))
    return _is_video(path) or is_image_name(path.name)


def photos_and_videos(footage: list[Path]) -> tuple[list[Path], list[Path]]:
    if missing := [path for path in footage if not path.exists()]:
        raise ShipsightError(f"{missing[0]}: no such file or folder")
    below = [place / name for path in footage if path.is_dir() for place, names in walk(path) for name in names]
    photos = expand_folders(path for path in footage if not _is_video(path))
    return list(photos), list(filter(_is_video, footage + below))


def unlabelled_examples(
    footage: list[Path], model: Model, source: StrPath | None, scratch: Path, progress: Progress
) -> Iterator[Example]:
    """Photos as they are, and the vessels in videos framed as the training photos were."""
    photos, videos = photos_and_videos(footage)
    yield from (Example(path, "") for path in photos)
    if not videos:
        return
    detector = detector_for(model, source, progress, tiles=False)
    for index, video in enumerate(videos):
        segments = _opened(video).segments(_SECONDS_BETWEEN_FRAMES, progress.say, previews=False)
        frames = model.runtime.batcher.each(
            segments, lambda item: (item.pixels, detector.find(item.pixels, detector.min_score).boxes)
        )
        for number, (pixels, boxes) in enumerate(progress.track(frames, f"Reading {video.name}")):
            for at in np.flatnonzero(is_nameable(model, pixels, boxes)).tolist():
                path = _saved(framed(pixels, boxes, at, model.metadata.framing), scratch / f"{index}-{number}-{at}.jpg")
                yield Example(path, "", group=f"video {index}, minute {number // _FRAMES_IN_GROUP}")


def spread_of_frames(footage: list[Path], most: int, scratch: Path, progress: Progress) -> list[AnnotatedImage]:
    """Up to `most`, from evenly through the photos and the videos."""
    photos, videos = photos_and_videos(footage)
    videos, frames = evenly(videos, most), []
    for index, video in enumerate(videos):
        source = _opened(video)
        interval = max(1, (source.seconds or 0) * len(videos) / most)
        with closing(source.segments(interval, progress.say, previews=False)) as segments:
            for number, segment in enumerate(progress.track(segments, f"Reading {video.name}")):
                path = _saved(segment.pixels, scratch / f"{index}-{number}.jpg")
                frames.append(AnnotatedImage(path, group=f"video {index}, part {number // 5}"))
    if not (photos or frames):
        raise ShipsightError(f"found no photos or videos at {footage[0]}")
    return evenly([*map(AnnotatedImage, evenly(photos, most)), *frames], most)


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _opened(video: Path) -> "Source":
    from shipsight.data.video.source import Source

    return Source(str(video), threading.Event())


def _saved(pixels: np.ndarray, path: Path) -> Path:
    Image.fromarray(pixels).save(path, quality=95)
    return path

"""Unlabelled photos and videos, as examples."""

import threading
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from shipsight.core.files import VIDEO_SUFFIXES, StrPath, children, expand_folders, is_image_name
from shipsight.core.parallel import map_ahead
from shipsight.core.progress import Progress
from shipsight.data.examples import Example
from shipsight.detection.detector import SURE_SCORE, Detector
from shipsight.detection.framing import framed
from shipsight.model.metadata import Framing

_SECONDS_BETWEEN_FRAMES, _FRAMES_IN_GROUP = 2, 30


def is_footage(path: Path) -> bool:
    if path.is_dir():
        return all(is_image_name(entry.name) for entry in children(path))
    return path.suffix.lower() in VIDEO_SUFFIXES or is_image_name(path.name)


def unlabelled_examples(
    footage: list[Path], framing: Framing, detector: StrPath | None, scratch: Path, progress: Progress
) -> Iterator[Example]:
    """Photos as they are, and the vessels in videos framed as the training photos were."""
    videos = [path for path in footage if path.suffix.lower() in VIDEO_SUFFIXES]
    yield from (Example(path, "") for path in expand_folders(path for path in footage if path not in videos))
    if not videos:
        return
    from shipsight.data.video.source import Source

    finder = Detector(detector, progress)
    for index, video in enumerate(videos):
        segments = Source(str(video), progress.say, threading.Event()).segments(_SECONDS_BETWEEN_FRAMES, previews=False)
        frames = map_ahead(lambda segment: (segment.pixels, finder.find(segment.pixels, SURE_SCORE).boxes), segments)
        for number, (pixels, boxes) in enumerate(progress.track(frames, f"Reading {video.name}")):
            for at in range(len(boxes)):
                path = scratch / f"{index}-{number}-{at}.jpg"
                Image.fromarray(framed(pixels, boxes, at, framing)).save(path, quality=95)
                yield Example(path, "", group=f"video {index}, minute {number // _FRAMES_IN_GROUP}")

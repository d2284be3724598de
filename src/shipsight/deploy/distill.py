"""Teaches the small network what a model makes of labelled photos and of unlabelled footage."""

import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from shipsight.core.backend import Reading
from shipsight.core.errors import ShipsightError
from shipsight.core.explanation import extent_of
from shipsight.core.files import VIDEO_SUFFIXES, StrPath, as_paths, children, expand_folders, is_image_name
from shipsight.core.images import Photo
from shipsight.core.parallel import map_ahead
from shipsight.core.progress import Progress
from shipsight.core.results import Unreadable
from shipsight.core.words import count, some
from shipsight.data.examples import Dataset, Example
from shipsight.data.fingerprints import fingerprint_all
from shipsight.data.sources import read_sources
from shipsight.detect.detector import SURE_SCORE, Detector
from shipsight.detect.framing import framed
from shipsight.methods import MOBILE
from shipsight.nn.locate import opened_out
from shipsight.recognizer.evaluation import new_to_model
from shipsight.recognizer.recognizer import Recognizer
from shipsight.recognizer.samples import Samples, samples_from
from shipsight.recognizer.train import Run
from shipsight.training.job import Sample, groups_of

_SECONDS_BETWEEN_FRAMES, _FRAMES_IN_GROUP = 2, 30


def distill(
    teacher: Recognizer,
    data: StrPath | Sequence[StrPath],
    out: StrPath | None = None,
    *,
    unlabelled: StrPath | Sequence[StrPath] = (),
    settings: Mapping[str, Any] | None = None,
    detector: StrPath | None = None,
    seed: int = 0,
    images: StrPath | None = None,
    weights: StrPath | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Recognizer:
    """A video or a plain folder of photos in `data` counts as unlabelled, as does all of `unlabelled`."""
    run = Run(MOBILE, settings or {}, out, seed, teacher.metadata.calibration.unknown_rate, weights, device, progress)
    labelled = [path for path in as_paths(data) if not _is_footage(path)]
    footage = [path for path in as_paths(data) if path not in labelled] + as_paths(unlabelled)
    if missing := [path for path in footage if not path.exists()]:
        raise ShipsightError(f"{missing[0]}: no such file or folder")
    dataset = read_sources(labelled, images, teacher.classes) if labelled else Dataset()
    listed = {example.path.resolve() for example in dataset.examples}
    if strange := sorted({example.label for example in dataset.examples} - set(teacher.classes)):
        dataset.notes.append(f"Left out {some(strange)}, which the teacher doesn't know.")
        dataset.examples = [example for example in dataset.examples if example.label not in strange]

    with tempfile.TemporaryDirectory() as scratch:
        found = _unlabelled(footage, teacher, detector, Path(scratch), run.progress)
        dataset.examples += {item.path.resolve(): item for item in found if item.path.resolve() not in listed}.values()
        lessons, guessed = _ask(teacher, dataset, run.progress)
        samples = samples_from(dataset, fingerprint_all(dataset, run.progress), teacher.classes)
        if len({sample.label for sample in samples.train}) < 2:
            raise ShipsightError("distilling needs photos of at least two of the teacher's classes")
        taught = [
            replace(item, lesson=lessons[item.example], guessed=item.example in guessed) for item in samples.train
        ]
        marked = _marked_if_seen(teacher, taught + samples.val, samples)
        samples = replace(samples, train=marked[: len(taught)], val=marked[len(taught) :])
        student, _ = run.fit(dataset, samples, teacher.metadata.framing)
    # What the teacher saw has reached the student too.
    student.seen = replace(
        student.seen, sketches=np.unique(np.concatenate([student.seen.sketches, teacher.seen.sketches]), axis=0)
    )
    return run.finish(student)


def _marked_if_seen(teacher: Recognizer, listed: list[Sample], samples: Samples) -> list[Sample]:
    """A photo counts as seen by the teacher if any of its group was."""
    new = new_to_model(teacher.seen.among([samples.fingerprints[item.digest] for item in listed]), groups_of(listed))
    return [replace(item, teacher_saw=not unseen) for item, unseen in zip(listed, new, strict=True)]


def _is_footage(path: Path) -> bool:
    if path.is_dir():
        return all(is_image_name(entry.name) for entry in children(path))
    return path.suffix.lower() in VIDEO_SUFFIXES or is_image_name(path.name)


def _unlabelled(
    footage: list[Path], teacher: Recognizer, detector: StrPath | None, scratch: Path, progress: Progress
) -> Iterator[Example]:
    """Photos as they are, and the vessels in videos framed as the teacher's training photos were."""
    videos = [path for path in footage if path.suffix.lower() in VIDEO_SUFFIXES]
    yield from (Example(path, "") for path in expand_folders(path for path in footage if path not in videos))
    if not videos:
        return
    from shipsight.video.source import Source

    finder = Detector(detector, progress)
    for index, video in enumerate(videos):
        segments = Source(str(video), progress.say, threading.Event()).segments(_SECONDS_BETWEEN_FRAMES, previews=False)
        frames = map_ahead(lambda segment: (segment.pixels, finder.find(segment.pixels, SURE_SCORE).boxes), segments)
        for number, (pixels, boxes) in enumerate(progress.track(frames, f"Reading {video.name}")):
            for at in range(len(boxes)):
                path = scratch / f"{index}-{number}-{at}.jpg"
                Image.fromarray(framed(pixels, boxes, at, teacher.metadata.framing)).save(path, quality=95)
                yield Example(path, "", group=f"video {index}, minute {number // _FRAMES_IN_GROUP}")


def _ask(teacher: Recognizer, dataset: Dataset, progress: Progress) -> tuple[dict[Example, Reading], set[Example]]:
    """The teacher's reading of each training example, and which it labelled. It drops those it calls unknown."""

    def read(photos: list[tuple[str | None, Photo]]) -> Iterable[Reading]:
        for _, photo in photos:
            (reading,) = teacher.backend.read([photo.pixels])
            if reading.box is None and (evidence := teacher.backend.inspect(photo.pixels).evidence) is not None:
                reading = reading._replace(box=extent_of(evidence))
            whole = torch.tensor([0.0, 0.0, 1.0, 1.0])
            yield reading._replace(
                box=reading.box and tuple(opened_out(torch.tensor([reading.box]), whole)[0].tolist())
            )

    training = [example for example in dataset.examples if example.split in (None, "train")]
    readings = teacher.over_photos(((example.path, example.region) for example in training), read)
    lessons, guessed, unknown = {}, set(), 0
    for example, reading in zip(training, progress.track(readings, "Asking the teacher", len(training)), strict=True):
        if isinstance(reading, Unreadable):
            dataset.unreadable.append(reading)
        elif example.label:
            lessons[example] = reading
        elif reading.unknown_score > teacher.metadata.calibration.threshold():
            unknown += 1
        else:
            example = replace(example, label=teacher.classes[reading.probabilities.argmax()])
            lessons[example] = reading
            guessed.add(example)
    dataset.examples = [*lessons, *(example for example in dataset.examples if example.split in ("val", "test"))]
    if guessed or unknown:
        dataset.notes.append(
            f"The teacher labelled {count(len(guessed), 'unlabelled photo')}, and left out {unknown} as unknown."
        )
    if not lessons:
        raise ShipsightError("there is no readable photo that the teacher recognises")
    return lessons, guessed

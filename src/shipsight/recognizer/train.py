"""Photos in, a calibrated recogniser out."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from shipsight.core.files import StrPath
from shipsight.core.metadata import DEFAULT_METHOD, DEFAULT_UNKNOWN_RATE, MODEL_SIGNATURE, Framing, Metadata, check_rate
from shipsight.core.outputs import check_destination
from shipsight.core.parallel import is_first_process
from shipsight.core.progress import Progress
from shipsight.core.results import Unreadable
from shipsight.data.examples import Dataset
from shipsight.data.sources import Sources, read_sources
from shipsight.data.splits import balanced_sample
from shipsight.detect.framing import usual_framing
from shipsight.methods import method_named
from shipsight.methods.method import Method
from shipsight.nn.verdict import CalibratedNetwork
from shipsight.recognizer.calibration import calibrate, preprocessing_of
from shipsight.recognizer.estimate import estimate
from shipsight.recognizer.recognizer import Recognizer
from shipsight.recognizer.samples import Samples, select_samples
from shipsight.recognizer.seen import SeenPhotos
from shipsight.recognizer.torch_backend import TorchBackend
from shipsight.training.devices import choose_device
from shipsight.training.job import Evidence, Job, Sample, labels_of
from shipsight.training.pretrained import Pretrained
from shipsight.training.settings import Config

_FRAMING_PHOTOS = 8


def train(
    data: Sources,
    out: StrPath | None = None,
    *,
    method: str = DEFAULT_METHOD,
    quality: Literal["fast", "best"] = "fast",
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    unknown_rate: float = DEFAULT_UNKNOWN_RATE,
    images: StrPath | None = None,
    weights: StrPath | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Recognizer:
    """Trains on one or more data sets, and saves to `out` if it is given. `settings` are the method's own."""
    settings = {**(settings or {}), **({} if quality == "fast" else {"quality": quality})}
    run = Run(method_named(method), settings, out, seed, unknown_rate, weights, device, progress)
    dataset = read_sources(data, images)
    recognizer, _ = run.fit(dataset, select_samples(dataset, run.progress))
    return run.finish(recognizer)


class Run:
    """One training run. Making it checks all that can be checked before the photos are read."""

    def __init__(
        self,
        method: Method[Any, Any],
        settings: Mapping[str, Any],
        out: StrPath | None = None,
        seed: int = 0,
        unknown_rate: float = DEFAULT_UNKNOWN_RATE,
        weights: StrPath | None = None,
        device: str = "auto",
        progress: bool = False,
    ) -> None:
        self._start = time.perf_counter()
        self._method, self._seed, self._unknown_rate = method, seed, check_rate(unknown_rate)
        self._config: Config = method.configure(settings)
        self._device, self._weights = choose_device(device), Pretrained(Path(weights) if weights else None)
        self._out = Path(out) if out is not None and is_first_process() else None
        self._leftovers: list[Path] = []
        self.progress = Progress(progress and is_first_process())
        if self._out:
            check_destination(self._out, MODEL_SIGNATURE, "model")

    def fit(self, dataset: Dataset, samples: Samples, framing: Framing | None = None) -> tuple[Recognizer, Evidence]:
        for note in dataset.notes:
            self.progress.say(note)
        job = Job(
            samples.train,
            samples.val,
            samples.classes,
            self._seed,
            self._device,
            self._weights,
            self.progress,
            self._out,
            self._leftovers,
            samples.score_all,
        )
        config = self._config.fitted_to(job)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self._seed)
            network = self._method.network(config, len(job.classes), self._weights)
            evidence = self._method.fit(network, config, job)

        report = estimate(evidence, job.train, job.classes, self._method.name)
        report.notes, report.unreadable = dataset.notes, dataset.unreadable
        novelty, calibration = calibrate(evidence, job.train, network.gist, self._unknown_rate)
        metadata = Metadata(
            method=self._method.name,
            settings=config.model_dump(mode="json"),
            seed=self._seed,
            classes=job.classes,
            preprocessing=preprocessing_of(network),
            calibration=calibration,
            training=report,
        )
        backend = TorchBackend(CalibratedNetwork(network, novelty, calibration), self._device)
        seen = SeenPhotos(samples.sketches_of(job.train), samples.sketches_of(evidence.remembered))
        recognizer = Recognizer(metadata, backend, seen)
        metadata.framing = framing or _framing(recognizer, job.train, evidence.boxes)
        return recognizer, evidence

    def finish(self, recognizer: Recognizer) -> Recognizer:
        if self._out:
            recognizer.save(self._out)
        for leftover in self._leftovers:
            leftover.unlink(missing_ok=True)
        recognizer.report.seconds = time.perf_counter() - self._start
        return recognizer


def _framing(recognizer: Recognizer, train: list[Sample], boxes: np.ndarray | None) -> Framing:
    """A method that finds no box of its own still shows where the subject is, in its evidence."""
    if boxes is None:
        few = [train[at].example for at in balanced_sample(labels_of(train), _FRAMING_PHOTOS)]
        explained = recognizer.explanations((example.path, example.region) for example in few)
        boxes = np.array([item.box for item in explained if not isinstance(item, Unreadable)])
    return usual_framing([sample.aspect for sample in train], boxes)

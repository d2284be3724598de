"""One run of one method: fit, estimate, calibrate and save."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from shipsight.core.errors import Unreadable
from shipsight.core.files import StrPath
from shipsight.core.outputs import check_destination
from shipsight.core.parallel import is_first_process
from shipsight.core.progress import Progress
from shipsight.data.examples import Dataset
from shipsight.data.splits import balanced_sample
from shipsight.detection.framing import usual_framing
from shipsight.explanation.explain import explain
from shipsight.fitting.held_out import HeldOutOutputs
from shipsight.fitting.job import Job, Sample, bursts_of, labels_of
from shipsight.fitting.pretrained import Pretrained
from shipsight.fitting.settings import Config
from shipsight.methods.method import Method
from shipsight.model.calibrated_network import CalibratedNetwork
from shipsight.model.calibration import DEFAULT_UNKNOWN_RATE, Calibration, check_rate
from shipsight.model.metadata import MODEL_SIGNATURE, Framing, Metadata
from shipsight.model.model import Model
from shipsight.model.model_file import write_model
from shipsight.model.report import TrainingReport
from shipsight.model.training_photos import TrainingPhotos
from shipsight.nn.novelty import Novelty
from shipsight.recognizer import Recognizer
from shipsight.runtime.devices import choose_device
from shipsight.runtime.torch_runtime import TorchRuntime
from shipsight.training.calibration import ViewLimits, calibrate, preprocessing_of
from shipsight.training.estimate import estimate
from shipsight.training.exemplars import exemplars_of
from shipsight.training.samples import Samples

_FRAMING_PHOTOS = 8


class Run[Settings: Config]:
    """Making one checks all that can be checked before the photos are read."""

    def __init__(
        self,
        method: Method[Settings, Any],
        settings: Mapping[str, Any],
        out: StrPath | None = None,
        seed: int = 0,
        unknown_rate: float = DEFAULT_UNKNOWN_RATE,
        weights: StrPath | None = None,
        device: str = "auto",
        progress: bool = False,
    ) -> None:
        self._start = time.perf_counter()
        self._method, self.seed, self._unknown_rate = method, seed, check_rate(unknown_rate)
        self.config = method.configure(settings)
        self.device, self.weights = choose_device(device), Pretrained(Path(weights) if weights else None)
        self._out = Path(out) if out is not None and is_first_process() else None
        self._leftovers: list[Path] = []
        self.progress = Progress(progress and is_first_process())
        if self._out:
            check_destination(self._out, MODEL_SIGNATURE, "model")

    def job(self, weights: Pretrained, part: str = "") -> Job:
        """With no samples yet. `part` keeps a second network's checkpoint and log apart from the first's."""
        out = self._out and self._out.with_name(self._out.name + part)
        return Job([], [], [], self.seed, self.device, weights, self.progress, out, self._leftovers)

    def fit(self, dataset: Dataset, samples: Samples, framing: Framing | None = None) -> tuple[Model, HeldOutOutputs]:
        job = self.job_on(dataset, samples)
        config = self.config.fitted_to(job)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            network = self._method.network(config, len(job.classes), self.weights)
            held_out = self._method.fit(network, config, job)

        novelty = Novelty.remembering(held_out.memory, network.generic)
        calibration, report = self.assess(held_out, job, novelty, ViewLimits.of(job.train), dataset)
        metadata = Metadata(
            method=self._method.name,
            settings=config.model_dump(mode="json"),
            seed=self.seed,
            classes=job.classes,
            preprocessing=preprocessing_of(network),
            calibration=calibration,
            training=report,
        )
        runtime = TorchRuntime(CalibratedNetwork(network, novelty, calibration), self.device)
        photos = TrainingPhotos.of(
            samples.sketches_of(job.train), bursts_of(job.train), samples.sketches_of(held_out.remembered)
        )
        exemplars = held_out.taught and exemplars_of(held_out.taught, samples.sketches_of(job.train))
        model = Model(metadata, runtime, photos, exemplars=exemplars)
        return model.described(framing=framing or _framing(model, job.train, held_out.boxes)), held_out

    def job_on(self, dataset: Dataset, samples: Samples) -> Job:
        for note in dataset.notes:
            self.progress.say(note)
        job = self.job(self.weights)
        return replace(job, train=samples.train, val=samples.val, classes=samples.classes, score_all=samples.score_all)

    def assess(
        self, held_out: HeldOutOutputs, job: Job, novelty: Novelty, limits: ViewLimits, dataset: Dataset
    ) -> tuple[Calibration, TrainingReport]:
        calibration = calibrate(held_out, job.train, novelty, limits, self._unknown_rate)
        report = estimate(held_out, job.train, job.classes, self._method.name, calibration.temperature)
        report.notes, report.unreadable = dataset.notes, dataset.unreadable
        return calibration, report

    def finish(self, model: Model) -> Recognizer:
        if self._out:
            write_model(self._out, model)
        for leftover in self._leftovers:
            leftover.unlink(missing_ok=True)
        return Recognizer(model.reporting(seconds=time.perf_counter() - self._start), self._out)


def _framing(model: Model, train: list[Sample], boxes: np.ndarray | None) -> Framing:
    """A method that finds no box of its own still shows where the subject is, in its saliency."""
    if boxes is None:
        few = [train[at].example.crop for at in balanced_sample(labels_of(train), _FRAMING_PHOTOS)]
        boxes = np.array([item.box for item in explain(model, few) if not isinstance(item, Unreadable)])
    margins = [sample.example.margin for sample in train if sample.example.box]
    margin = float(np.median(margins)) if 2 * len(margins) > len(train) else None
    return usual_framing([sample.aspect for sample in train], boxes, margin)

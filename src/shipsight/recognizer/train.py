"""Photos in, a calibrated recogniser out."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from shipsight.core.files import StrPath
from shipsight.core.metadata import DEFAULT_METHOD, DEFAULT_UNKNOWN_RATE, Metadata, Preprocessing, check_rate
from shipsight.core.parallel import is_first_process
from shipsight.core.progress import Progress
from shipsight.data.sources import Sources, read_sources
from shipsight.methods import method_named
from shipsight.nn.verdict import CalibratedNetwork
from shipsight.recognizer.calibration import calibrate, estimate
from shipsight.recognizer.model_file import check_destination
from shipsight.recognizer.recognizer import Recognizer
from shipsight.recognizer.samples import select_samples
from shipsight.recognizer.seen import SeenPhotos
from shipsight.training.devices import choose_device
from shipsight.training.job import Job
from shipsight.training.pretrained import Pretrained


def train(
    data: Sources,
    out: StrPath | None = None,
    *,
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, Any] | None = None,
    seed: int = 0,
    unknown_rate: float = DEFAULT_UNKNOWN_RATE,
    images: StrPath | None = None,
    weights: StrPath | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Recognizer:
    """Trains on one or more data sets, and saves to `out` if it is given. `settings` are the method's own."""
    start = time.perf_counter()
    chosen, shown = method_named(method), Progress(progress and is_first_process())
    config, processor = chosen.configure(settings or {}), choose_device(device)
    check_rate(unknown_rate)
    destination = Path(out) if out is not None and is_first_process() else None
    if destination:
        check_destination(destination)

    dataset = read_sources(data, images)
    samples = select_samples(dataset, shown)
    for note in dataset.notes:
        shown.say(note)
    classes = len(samples.classes)
    pretrained = Pretrained(Path(weights) if weights else None)
    job = Job(samples.train, samples.val, classes, seed, processor, pretrained, shown, destination)
    config = config.fitted_to(job)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = chosen.network(config, classes, pretrained)
        evidence = chosen.fit(network, config, job)

    report = estimate(evidence, job.train, samples.classes, method)
    report.notes, report.unreadable = dataset.notes, dataset.unreadable
    novelty, calibration = calibrate(evidence, job.train, network.gist, unknown_rate)
    metadata = Metadata(
        method=method,
        settings=config.model_dump(mode="json"),
        seed=seed,
        classes=samples.classes,
        preprocessing=Preprocessing(
            working_side=network.working_side, mean=network.mean.flatten().tolist(), std=network.std.flatten().tolist()
        ),
        calibration=calibration,
        training=report,
    )
    model = CalibratedNetwork(network, novelty, calibration)
    recognizer = Recognizer(metadata, model, SeenPhotos(samples.sketches), processor)
    if destination:
        recognizer.save(destination)
    for leftover in job.leftovers:
        leftover.unlink(missing_ok=True)
    report.seconds = time.perf_counter() - start
    return recognizer

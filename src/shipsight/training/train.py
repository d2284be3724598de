"""Photos in, a calibrated recogniser out."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath, as_paths
from shipsight.data.sources import Sources, read_sources
from shipsight.fitting.settings import GradientConfig
from shipsight.methods import method_named
from shipsight.model.calibration import DEFAULT_UNKNOWN_RATE
from shipsight.model.metadata import DEFAULT_METHOD
from shipsight.recognizer import Recognizer
from shipsight.training.finder import FinderTraining
from shipsight.training.run import Run
from shipsight.training.samples import select_samples


def train(
    data: Sources,
    out: StrPath | None = None,
    *,
    method: str = DEFAULT_METHOD,
    quality: Literal["fast", "best"] = "fast",
    settings: Mapping[str, Any] | None = None,
    finder: bool | None = None,
    unlabelled: StrPath | Sequence[StrPath] = (),
    detector: StrPath | None = None,
    seed: int = 0,
    unknown_rate: float = DEFAULT_UNKNOWN_RATE,
    images: StrPath | None = None,
    weights: StrPath | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Recognizer:
    """Trains on one or more data sets, and saves to `out` if it is given.

    `settings` are the method's own, with the finder's under the key `finder`. By default, a finder is taught if there
    are boxes or `unlabelled` footage.
    """
    own = {**(settings or {}), **({} if quality == "fast" else {"quality": quality})}
    for_finder, footage = own.pop("finder", {}), as_paths(unlabelled)
    if not isinstance(for_finder, Mapping):
        raise ShipsightError("the finder's settings are named as in finder.steps; to have none, use --no-finder")
    if finder is False and (footage or for_finder):
        raise ShipsightError("--unlabelled and the finder's settings have no effect with --no-finder")
    run = Run(method_named(method), own, out, seed, unknown_rate, weights, device, progress)
    dataset = read_sources(data, images)
    has_boxes = any(image.objects for image in dataset.images if image.split in (None, "train"))
    wanted = bool(has_boxes or footage or for_finder) if finder is None else finder
    finding = FinderTraining(run, for_finder, footage, detector) if wanted else None
    # With one class a gradient has nothing to learn, but a closed-form fit still tells what is unfamiliar.
    samples = select_samples(dataset, run.progress, 1 if finding and not isinstance(run.config, GradientConfig) else 2)
    model, outputs = run.fit(dataset, samples)
    return run.finish(finding.add_to(model, dataset, samples, outputs) if finding else model)

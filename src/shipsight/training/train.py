"""Photos in, a calibrated recogniser out."""

from collections.abc import Mapping
from typing import Any, Literal

from shipsight.core.files import StrPath
from shipsight.data.sources import Sources, read_sources
from shipsight.methods import method_named
from shipsight.model.calibration import DEFAULT_UNKNOWN_RATE
from shipsight.model.metadata import DEFAULT_METHOD
from shipsight.recognizer import Recognizer
from shipsight.training.run import Run
from shipsight.training.samples import select_samples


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
    model, _ = run.fit(dataset, select_samples(dataset, run.progress))
    return run.finish(model)

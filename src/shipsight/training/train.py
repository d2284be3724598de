"""Photos in, a calibrated recogniser out."""

import math
import os
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath, as_paths
from shipsight.data.in_memory import as_sources
from shipsight.data.sources import read_sources
from shipsight.fitting.settings import GradientConfig
from shipsight.methods import method_named
from shipsight.model.calibration import DEFAULT_UNKNOWN_RATE
from shipsight.model.metadata import DEFAULT_METHOD
from shipsight.model.model import Model
from shipsight.recognizer import Recognizer, load
from shipsight.training.early_exit import with_early_exit
from shipsight.training.extension import check_extensible, extend
from shipsight.training.finder import FinderTraining
from shipsight.training.footage import Footage
from shipsight.training.run import Run
from shipsight.training.samples import Samples, select_samples
from shipsight.training.unlabelled import SelfTraining


def train(
    data: Any,
    out: StrPath | None = None,
    *,
    labels: Iterable[Any] | None = None,
    groups: Iterable[Any] | None = None,
    from_model: Recognizer | StrPath | None = None,
    method: str = DEFAULT_METHOD,
    quality: Literal["fast", "best"] = "fast",
    settings: Mapping[str, Any] | None = None,
    finder: bool | None = None,
    unlabelled: StrPath | Sequence[StrPath] = (),
    detector: StrPath | None = None,
    seed: int = 0,
    unknown_rate: float | None = None,
    images: StrPath | None = None,
    weights: StrPath | None = None,
    device: str = "auto",
    progress: bool = False,
) -> Recognizer:
    """Trains on one or more data sets, a DataFrame, or images with their `labels`, and saves to `out` if it is given.

    `settings` are the method's own, with the finder's under the key `finder`. By default, a finder is taught if there
    are boxes, or `unlabelled` scenes or video. `from_model` is a model to add to, which is left as it is.
    """
    if not isinstance(out, str | os.PathLike | None):
        raise ShipsightError("the second argument is the model file to write; give labels as labels=[...]")
    own = {**(settings or {}), **({} if quality == "fast" else {"quality": quality})}
    for_finder, base = own.pop("finder", {}), None
    if not isinstance(for_finder, Mapping):
        raise ShipsightError("the finder's settings are named as in finder.steps; to have none, use --no-finder")
    if finder is False and for_finder:
        raise ShipsightError("the finder's settings have no effect with --no-finder")
    if from_model is not None:
        if finder or for_finder or weights or method != DEFAULT_METHOD or own.keys() - {"siglip_weights"}:
            raise ShipsightError("--from keeps the model's own method, settings, weights and finder")
        base = (from_model if isinstance(from_model, Recognizer) else load(from_model, device=device)).model.in_torch()
        check_extensible(base)
        base = replace(base.described(finder=None), finder=None) if finder is False else base
        own, finder = base.metadata.settings | own, False
    if unknown_rate is None:
        unknown_rate = base.metadata.calibration.unknown_rate if base else DEFAULT_UNKNOWN_RATE
    run, known = Run(method_named(method), own, out, seed, unknown_rate, weights, device, progress), _classes(base)
    given = bool(Footage.at(as_paths(unlabelled)))

    with as_sources(data, labels, groups, images, known) as sources:
        dataset = read_sources(sources, images, known)
        has_boxes = any(image.objects for image in dataset.images if image.split in (None, "train"))
        asked = bool(has_boxes or for_finder) if finder is None else finder
        # With one class a gradient has nothing to learn, but a closed-form fit still tells what is unfamiliar.
        one_will_do = base or ((asked or (given and finder is None)) and not isinstance(run.config, GradientConfig))
        samples = select_samples(dataset, run.progress, 1 if one_will_do else 2, known)
        footage = Footage.at(as_paths(unlabelled), _usual_size(samples))
        scenes = Footage([], footage.scenes + footage.subjects * bool(finder), footage.videos)
        wanted = asked or (finder is None and bool(scenes or not samples.classes[1:]))
        finding = FinderTraining(run, for_finder, scenes, detector) if wanted else None
        if footage and method != DEFAULT_METHOD and not (finding and scenes):
            raise ShipsightError(f"`{method}` can't learn from unlabelled photos; the default method and `distill` can")

        model, outputs = extend(base, run, dataset, samples) if base else run.fit(dataset, samples)
        if finding:
            model = finding.add_to(model, dataset, samples, outputs)
        if footage and outputs.taught:
            model, outputs = SelfTraining(run, footage, detector, dataset, samples).improve(model, outputs)
        return run.finish(with_early_exit(model, outputs))


def _classes(base: Model | None) -> list[str]:
    return base.classes if base else []


def _usual_size(samples: Samples) -> float:
    return statistics.median(math.sqrt(math.prod(samples.fingerprints[item.digest].size)) for item in samples.train)

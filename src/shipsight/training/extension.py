"""Adds photos and classes to a model, by fitting its classifier again to those and to its exemplars."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.core.errors import ShipsightError
from shipsight.core.words import count, some
from shipsight.data.examples import Dataset
from shipsight.data.groups import renumbered
from shipsight.data.links import components, sharing
from shipsight.data.splits import outside_groups_of
from shipsight.fitting.closed_form.features import extract_features
from shipsight.fitting.closed_form.linear_probe import SAME_VIEW
from shipsight.fitting.held_out import Described, HeldOutOutputs
from shipsight.fitting.job import Job, Sample, bursts_of, groups_of, labels_of
from shipsight.fitting.siglip import embed_names
from shipsight.methods.default.zoom_bilinear import fit_head
from shipsight.model.calibrated_network import CalibratedNetwork
from shipsight.model.metadata import DEFAULT_METHOD
from shipsight.model.model import Model
from shipsight.model.training_photos import TrainingPhotos
from shipsight.nn.novelty import Novelty
from shipsight.runtime.torch_runtime import TorchRuntime
from shipsight.training.calibration import ViewLimits
from shipsight.training.exemplars import described_by, exemplars_of
from shipsight.training.run import Run
from shipsight.training.samples import Samples


def check_extensible(base: Model) -> None:
    if base.is_export:
        raise ShipsightError("--from needs the original model file, not its ONNX export")
    if base.metadata.method != DEFAULT_METHOD:
        raise ShipsightError(
            f"--from takes a model of the default method, and this one is `{base.metadata.method}`; "
            "train on all the photos, or add to its teacher and distil again"
        )
    if not base.exemplars:
        raise ShipsightError(
            "this model is from an earlier shipsight, and lacks the labelled features that --from needs; "
            "train it once more on its photos"
        )


def extend(base: Model, run: Run, dataset: Dataset, samples: Samples) -> tuple[Model, HeldOutOutputs]:
    assert base.exemplars
    old, sketches = described_by(base.exemplars, base.classes), base.exemplars.sketches
    sketch_of = dict(zip((sample.digest for sample in old.samples), sketches, strict=True))
    sketch_of |= {digest: item.sketch for digest, item in samples.fingerprints.items()}
    dataset.notes += _notes(base, old.samples, samples)
    job = run.job_on(dataset, replace(samples, val=_unseen_by(base, old.samples, samples)))
    network = _with_room_for(job, deepcopy(base.network.network), base.classes, run.config.siglip_weights)
    features, summaries, _, glances = extract_features(network, job, fit_axes=False)
    trained, limits = len(job.train), _limits(base, job.train)
    taught = _joined(old, Described(job.train, features[:trained], summaries[:trained], glances[:trained]), job.classes)
    apart = len(taught.samples)
    val = [replace(sample, group=sample.group + apart, burst=sample.burst + apart) for sample in job.val]
    job = replace(job, train=taught.samples, val=val)
    run.config.fitted_to(job)
    held_out = fit_head(
        network,
        torch.cat([taught.features, features[trained:]]),
        torch.cat([taught.summaries, summaries[trained:]]),
        taught.glances,
        job,
    )

    judge = deepcopy(base.network.judge)  # It reads embeddings about the old centre.
    centre = base.network.novelty.centre.cpu() if judge else None
    novelty = Novelty.remembering(held_out.memory, network.generic, centre)
    calibration, report = run.assess(held_out, job, novelty, limits, dataset)
    own, remembered = (np.array([sketch_of[item.digest] for item in part]) for part in (job.train, held_out.remembered))
    model = replace(
        base.described(classes=job.classes, calibration=calibration, training=report),
        runtime=TorchRuntime(CalibratedNetwork(network, novelty, calibration, judge), run.device),
        training_photos=TrainingPhotos.of(own, bursts_of(job.train), remembered).joined(base.training_photos),
        exemplars=exemplars_of(taught, own),
    )
    finding = base.metadata.training
    return model.reporting(finding=finding.finding, finding_basis=finding.finding_basis), held_out


def _notes(base: Model, old: list[Sample], samples: Samples) -> list[str]:
    before, report = {sample.digest: sample.example.label for sample in old}, base.metadata.training
    repeats = [before[item.digest] != item.example.label for item in samples.train if item.digest in before]
    new = sorted(set(samples.classes) - set(base.classes))
    notes = {
        f"Adding them to the {count(len(old), 'example')} that the model keeps.": True,
        f"New to it: {some(new, 20)}.": new,
        f"It has {len(repeats):,} of them already, and {sum(repeats):,} of those get their new label.": repeats,
        "Its finder stays as it is. To teach that too, train on all the photos.": base.finder,
        "What it learnt from unlabelled photos is kept only if you give them again.": report.unlabelled,
    }
    return [note for note, applies in notes.items() if applies]


def _unseen_by(base: Model, old: list[Sample], samples: Samples) -> list[Sample]:
    val, keys = samples.val, {sample.group_key for sample in old} - {0}
    if not val:
        return []
    seen = base.training_photos.among([samples.fingerprints[sample.digest] for sample in val], bursts_of(val))
    fair = outside_groups_of(seen | [sample.group_key in keys for sample in val], groups_of(val))
    return [val[at] for at in np.flatnonzero(fair)]


def _with_room_for(job: Job, network: Any, known: list[str], siglip_weights: Any) -> Any:
    network.classifier = nn.utils.skip_init(nn.Linear, network.classifier.in_features, len(job.classes))
    network.glance_classifier = None
    if network.name_prior and job.classes != known:
        network.name_prior.head.names = embed_names(job.classes, siglip_weights, job.device)
    return network


def _limits(base: Model, new: list[Sample]) -> ViewLimits:
    """The old photos' usual view stands, but what is newly taught must not count as blank or too small."""
    old, (blank_below, view) = base.metadata.calibration, ViewLimits.of(new)
    least_side = min(view.least_side, old.usual_view.least_side)
    return ViewLimits(min(blank_below, old.blank_below), old.usual_view.model_copy(update={"least_side": least_side}))


def _joined(old: Described, new: Described, classes: list[str]) -> Described:
    """In order of content. A photo that is given again replaces its exemplar, and inherits its group."""
    index_of, first = {name: at for at, name in enumerate(classes)}, len(old.samples)
    samples = [replace(sample, label=index_of[sample.example.label]) for sample in old.samples + new.samples]
    features, summaries = torch.cat([old.features, new.features]), torch.cat([old.summaries, new.summaries])

    def within_each(numbers: np.ndarray) -> list[tuple[int, int]]:
        return list(sharing((at < first, number) for at, number in enumerate(numbers.tolist())))

    same = [*sharing(sample.digest for sample in samples), *_like_views(features, labels_of(samples), first)]
    bursts = components(same + within_each(bursts_of(samples)), len(samples))
    named = sharing(sample.group_key or None for sample in samples)
    groups = components([*same, *within_each(groups_of(samples)), *named], len(samples))

    again = {sample.digest for sample in new.samples}
    kept = [at for at, sample in enumerate(samples) if at >= first or sample.digest not in again]
    kept.sort(key=lambda at: (samples[at].digest, samples[at].label))
    if lost := sorted(set(classes) - {samples[at].example.label for at in kept}):
        raise ShipsightError(
            f"that would leave no photo of {some(lost)}; to rename or drop a class, train without --from"
        )
    numbers = zip(kept, renumbered(groups[kept]), renumbered(bursts[kept]), strict=True)
    joined = [replace(samples[at], group=group, burst=burst) for at, group, burst in numbers]
    return Described(joined, features[kept], summaries[kept], torch.cat([old.glances, new.glances])[kept])


def _like_views(features: Tensor, labels: np.ndarray, first: int) -> list[tuple[int, int]]:
    """Each new photo with its nearest old one, if they are copies or frames of one passing."""
    directions = F.normalize(features.float() - features.float().mean(0), dim=1)
    cosines, nearest = (directions[first:] @ directions[:first].T).max(1)
    pairs = [(int(nearest[at]), first + at) for at in np.flatnonzero(cosines > SAME_VIEW).tolist()]
    return [(old, new) for old, new in pairs if labels[old] == labels[new]]

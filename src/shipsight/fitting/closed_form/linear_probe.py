"""Fits a frozen network's classifier in closed form, and collects its outputs for photos that were left out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.data.links import components
from shipsight.data.splits import balanced_sample, members_of
from shipsight.fitting.closed_form.ridge import EXACT_LIMIT, FALLBACK_TEMPERATURE, RidgeFit, fit_ridge
from shipsight.fitting.held_out import MEMORY_SIZE, HeldOutOutputs
from shipsight.fitting.job import Job, Sample, bursts_of, groups_of, labels_of

# Other photos of the same hull seldom reach this cosine, and frames of one passing seldom fall below it.
SAME_VIEW = 0.7


def fit_probe(
    classifier: nn.Linear, features: Tensor, embeddings: Tensor, job: Job, memory_size: int = MEMORY_SIZE
) -> HeldOutOutputs:
    """`features` are photos × views × width, the plain view first. Training samples come first, then validation."""
    trained = len(job.train)
    train = _with_like_views_joined(job.train, embeddings[:trained])
    ridge, left_out = _fit(features[:trained], train, job, _target)
    classifier.load_state_dict({"weight": ridge.weight, "bias": ridge.bias})
    samples, scored = train + job.val, np.concatenate([left_out, np.arange(trained, len(features))])
    validation = ridge.logits(features[trained:, 0])
    remembered = balanced_sample(labels_of(train), memory_size)
    held_out = HeldOutOutputs(
        samples=[samples[at] for at in scored],
        logits=torch.cat([ridge.held_out_logits, validation]),
        burst_logits=torch.cat([ridge.burst_logits, validation]),
        embeddings=embeddings[scored],
        remembered=[train[at] for at in remembered],
        memory=embeddings[remembered],
        basis=ridge.basis + (", and on the validation split" if job.val else ""),
        fallback_temperature=FALLBACK_TEMPERATURE,
    )
    if not any(sample.teacher_trained_on and not sample.pseudo_labelled for sample in held_out.samples):
        return held_out
    # A teacher hands on what it learnt of a photo, however the student leaves it out. Such photos get a fit without it.
    labelled = np.flatnonzero([not sample.pseudo_labelled for sample in train])
    teacher_free = torch.zeros(len(samples), classifier.out_features)
    if len(labelled):
        alone, _ = _fit(
            features[labelled.tolist()], [train[at] for at in labelled], replace(job, score_all=True), _label
        )
        teacher_free[labelled.tolist()], teacher_free[trained:] = (
            alone.held_out_logits,
            alone.logits(features[trained:, 0]),
        )
    by_teacher = torch.tensor([sample.teacher_trained_on for sample in held_out.samples])
    return replace(
        held_out,
        teacher_free_logits=torch.where(by_teacher[:, None], teacher_free[scored], held_out.logits),
        basis=f"{held_out.basis}; the teacher's own training photos are scored by a student that had only the labels",
    )


def _fit(
    features: Tensor, samples: list[Sample], job: Job, target: Callable[[Sample, int], Tensor]
) -> tuple[RidgeFit, np.ndarray]:
    """The fit, with left-out logits for plain views only, and the samples' positions that those belong to."""
    views = features.shape[1]
    # Views share their photo's group, so leaving one out leaves out them all.
    labels, groups, bursts = (values(samples).repeat(views) for values in (labels_of, groups_of, bursts_of))
    targets = torch.stack([target(sample, len(job.classes)) for sample in samples]).repeat_interleave(views, 0)
    ridge = fit_ridge(features.flatten(0, 1), labels, groups, job.seed, job.score_all, targets, bursts, views)
    plain = ridge.left_out % views == 0
    ridge = replace(ridge, held_out_logits=ridge.held_out_logits[plain], burst_logits=ridge.burst_logits[plain])
    return ridge, ridge.left_out[plain] // views


def _label(sample: Sample, classes: int) -> Tensor:
    return F.one_hot(torch.tensor(sample.label), classes).float()


def _target(sample: Sample, classes: int) -> Tensor:
    soft = torch.from_numpy(sample.teacher_output.probabilities) if sample.teacher_output else _label(sample, classes)
    return soft if sample.pseudo_labelled else (soft + _label(sample, classes)) / 2


def _with_like_views_joined(samples: list[Sample], embeddings: Tensor) -> list[Sample]:
    """A named group may be a video whose frames carry no time. Those that look alike count as one burst."""
    bursts, centre = bursts_of(samples), embeddings[:EXACT_LIMIT].float().mean(0)
    pairs = []
    for group in members_of(groups_of(samples)):
        for members in np.array_split(group, 1 + len(group) // 2000) if len(set(bursts[group])) > 1 else ():
            directions = F.normalize(embeddings[members].float() - centre, dim=1)
            alike = np.argwhere((directions @ directions.T).numpy() > SAME_VIEW)
            photos: np.ndarray = members[alike]
            pairs.append(bursts[photos])
    if not pairs:
        return samples
    joined = components(np.concatenate(pairs), bursts.max() + 1)
    # Each keeps the number of one of its parts, so that it can't collide with a validation sample's.
    first = np.unique(joined, return_index=True)[1]
    return [replace(sample, burst=int(first[joined[sample.burst]])) for sample in samples]

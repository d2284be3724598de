"""Fits a frozen network's classifier in closed form, and collects its outputs for photos that were left out."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from shipsight.data.groups import components
from shipsight.data.splits import balanced_sample, members_of
from shipsight.training.job import MEMORY_SIZE, Evidence, Job, Sample, bursts_of, groups_of, labels_of
from shipsight.training.ridge import EXACT_LIMIT, FALLBACK_TEMPERATURE, RidgeFit, fit_ridge

# Other photos of the same hull seldom reach this cosine, and frames of one passing seldom fall below it.
_SAME_VIEW = 0.7


def fit_probe(
    classifier: nn.Linear, features: Tensor, embeddings: Tensor, job: Job, memory_size: int = MEMORY_SIZE
) -> Evidence:
    """`features` are photos × views × width, the plain view first. Training samples come first, then validation."""
    trained = len(job.train)
    train = _with_like_views_joined(job.train, embeddings[:trained])
    ridge, left_out = _fit(features[:trained], train, job, _target)
    classifier.load_state_dict({"weight": ridge.weight, "bias": ridge.bias})
    samples, scored = train + job.val, np.concatenate([left_out, np.arange(trained, len(features))])
    validation = ridge.scores(features[trained:, 0])
    remembered = balanced_sample(labels_of(train), memory_size)
    evidence = Evidence(
        samples=[samples[at] for at in scored],
        scores=torch.cat([ridge.left_out_scores, validation]),
        burst_scores=torch.cat([ridge.burst_scores, validation]),
        embeddings=embeddings[scored],
        remembered=[train[at] for at in remembered],
        memory=embeddings[remembered],
        basis=ridge.basis + (", and on the validation split" if job.val else ""),
        fallback_temperature=FALLBACK_TEMPERATURE,
    )
    if not any(sample.teacher_saw and not sample.guessed for sample in evidence.samples):
        return evidence
    # A teacher hands on what it learnt of a photo, however the student leaves it out. Such photos get a fit without it.
    labelled = np.flatnonzero([not sample.guessed for sample in train])
    untaught = torch.zeros(len(samples), classifier.out_features)
    if len(labelled):
        alone, _ = _fit(features[labelled], [train[at] for at in labelled], replace(job, score_all=True), _label)
        untaught[labelled], untaught[trained:] = alone.left_out_scores, alone.scores(features[trained:, 0])
    seen = torch.tensor([sample.teacher_saw for sample in evidence.samples])
    return replace(
        evidence,
        untaught_scores=torch.where(seen[:, None], untaught[scored], evidence.scores),
        basis=f"{evidence.basis}; the teacher's own training photos are scored by a student that had only the labels",
    )


def _fit(
    features: Tensor, samples: list[Sample], job: Job, target: Callable[[Sample, int], Tensor]
) -> tuple[RidgeFit, np.ndarray]:
    """The fit, with left-out scores for plain views only, and the samples' positions that those belong to."""
    views = features.shape[1]
    # Views share their photo's group, so leaving one out leaves out them all.
    labels, groups, bursts = (values(samples).repeat(views) for values in (labels_of, groups_of, bursts_of))
    targets = torch.stack([target(sample, len(job.classes)) for sample in samples]).repeat_interleave(views, 0)
    ridge = fit_ridge(features.flatten(0, 1), labels, groups, job.seed, job.score_all, targets, bursts, views)
    plain = ridge.left_out % views == 0
    ridge = replace(ridge, left_out_scores=ridge.left_out_scores[plain], burst_scores=ridge.burst_scores[plain])
    return ridge, ridge.left_out[plain] // views


def _label(sample: Sample, classes: int) -> Tensor:
    return F.one_hot(torch.tensor(sample.label), classes).float()


def _target(sample: Sample, classes: int) -> Tensor:
    taught = torch.from_numpy(sample.lesson.probabilities) if sample.lesson else _label(sample, classes)
    return taught if sample.guessed else (taught + _label(sample, classes)) / 2


def _with_like_views_joined(samples: list[Sample], embeddings: Tensor) -> list[Sample]:
    """A named group may be a video whose frames carry no time. Those that look alike count as one burst."""
    bursts, centre = bursts_of(samples), embeddings[:EXACT_LIMIT].float().mean(0)
    pairs = []
    for group in members_of(groups_of(samples)):
        for members in np.array_split(group, 1 + len(group) // 2000) if len(set(bursts[group])) > 1 else ():
            directions = F.normalize(embeddings[members].float() - centre, dim=1)
            pairs.append(bursts[members[np.argwhere((directions @ directions.T).numpy() > _SAME_VIEW)]])
    if not pairs:
        return samples
    joined = components(np.concatenate(pairs), bursts.max() + 1)
    # Each keeps the number of one of its parts, so that it can't collide with a validation sample's.
    first = np.unique(joined, return_index=True)[1]
    return [replace(sample, burst=int(first[joined[sample.burst]])) for sample in samples]

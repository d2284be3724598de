"""Teaches a model to answer from the glance alone, where left-out photos show that the zoom would change nothing."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy.special import ndtr
from torch import nn

from shipsight.data.splits import balanced_sample
from shipsight.fitting.closed_form.ridge import fit_ridge
from shipsight.fitting.held_out import HeldOutOutputs
from shipsight.fitting.job import bursts_of, groups_of, labels_of
from shipsight.fitting.temperature import matching_temperature
from shipsight.model.calibrated_network import glance_terms, margin_of, unknown_score
from shipsight.model.calibration import EarlyExit
from shipsight.model.model import Model
from shipsight.training.calibration import scale_of
from shipsight.training.estimate import fairly_scored

_LEAST_PHOTOS, _MOST_PHOTOS = 30, 2000
# The share of left-out photos that may get another label than the zoom would give them.
MOST_CHANGED = 0.002
# Photos that are among this share of the strangest always get the zoom, which then decides whether they are unknown.
_STRANGEST = 0.15
_LEAST_SHARE = 0.1


def with_early_exit(model: Model, outputs: HeldOutOutputs) -> Model:
    """The network changes in place. This comes last in training, as it rests on the final left-out answers."""
    taught, network, calibration = outputs.taught, model.network, model.metadata.calibration
    if not taught or not taught.glances.numel() or not model.classes[1:]:
        return model
    few = balanced_sample(labels_of(taught.samples), _MOST_PHOTOS)
    samples, glances = [taught.samples[at] for at in few], taught.glances[few]
    fair = np.flatnonzero(fairly_scored(outputs, taught.samples))
    place = {(outputs.samples[at].digest, outputs.samples[at].label): at for at in fair.tolist()}
    rows = [at for at, sample in enumerate(samples) if (sample.digest, sample.label) in place]
    if len(rows) < _LEAST_PHOTOS:
        return model
    places = [place[samples[at].digest, samples[at].label] for at in rows]
    labels, targets = labels_of(samples), torch.eye(len(model.classes))[labels_of(samples)]
    ridge = fit_ridge(glances, labels, groups_of(samples), targets=targets, bursts=bursts_of(samples))
    logits, by_burst = ridge.held_out_logits[rows], ridge.burst_logits[rows]

    novelty, known = deepcopy(network.novelty).cpu(), (outputs.memory, bursts_of(outputs.remembered))
    at_a_glance, zoomed_in = (
        novelty.without_own_group(features, bursts_of(outputs.samples)[places], *known)
        for features in (glances[rows], outputs.embeddings[places])
    )
    assert outputs.burst_logits is not None
    score, far = unknown_score(outputs.burst_logits[places], zoomed_in, calibration)
    full = outputs.logits[places]
    chosen = F.one_hot(logits.argmax(1), len(model.classes)).bool()
    margins, leads = margin_of(logits).numpy(), (full[chosen] - full.masked_fill(chosen, -torch.inf).amax(1)).numpy()
    bar = EarlyExit(
        temperature=calibration.temperature,
        distance=scale_of(at_a_glance.distance),
        forecast=_regression(glance_terms(by_burst, at_a_glance).numpy(), (score - far).numpy()),
        least_margin=least_margin(margins, leads),
        most_unknown=calibration.threshold(max(_STRANGEST, calibration.unknown_rate)),
    )
    stops = (unknown_score(by_burst, at_a_glance, bar)[0] <= bar.most_unknown).numpy() & (margins > bar.least_margin)
    if stops.mean() < _LEAST_SHARE:
        return model
    # Photos that stop are as sure as the zoom would have been of them, so that one bar of trust serves both paths.
    targets = (full / calibration.temperature).softmax(1)
    bar.temperature = matching_temperature(logits.double().numpy()[stops], targets.numpy()[stops])[0]
    bar.share = float(stops.mean())

    classifier = nn.utils.skip_init(nn.Linear, glances.shape[1], len(model.classes))
    classifier.load_state_dict({"weight": ridge.weight, "bias": ridge.bias})
    network.network.glance_classifier = classifier.requires_grad_(False).to(network.network.mean.device)
    network.calibration = calibration.model_copy(update={"early_exit": bar})
    return model.described(calibration=network.calibration)


def _regression(terms: np.ndarray, targets: np.ndarray) -> Any:
    """The last term is a constant. A light penalty keeps terms that rise together from cancelling wildly."""
    mean, spread = terms[:, :-1].mean(0, dtype=float), terms[:, :-1].std(0, dtype=float).clip(min=1e-3)
    rows = (terms[:, :-1] - mean) / spread
    slopes = np.linalg.solve(rows.T @ rows + np.eye(len(mean)), rows.T @ (targets - targets.mean())) / spread
    return (*slopes.tolist(), float(targets.mean() - slopes @ mean))


def least_margin(margins: np.ndarray, leads: np.ndarray) -> float:
    """The lowest bar above which few enough labels change. `leads` are of the glance's class, once it has zoomed.

    A small set may show no change by luck. So each photo also counts for its chance of one, from the leads' scatter.
    """
    slope, intercept = _regression(np.stack([margins, np.ones_like(margins)], axis=1), leads)
    expected = slope * margins + intercept
    chances = ndtr(-expected / max(float(np.std(leads - expected, ddof=2)), 1e-6))
    order = np.argsort(-margins)
    seen, foreseen = (leads[order] < 0).cumsum(), chances[order].cumsum()
    changes = np.maximum(seen, foreseen)
    return float(margins[order][min((changes <= MOST_CHANGED * len(margins)).sum(), len(margins) - 1)])

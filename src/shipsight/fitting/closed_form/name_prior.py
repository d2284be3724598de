"""Decides how much the class names count beside a fitted classifier."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from shipsight.data.splits import learnable_without_group
from shipsight.fitting.held_out import HeldOutOutputs
from shipsight.fitting.job import Job, groups_of, labels_of
from shipsight.fitting.temperature import fit_temperature
from shipsight.nn.heads import NamePrior

# Logits span about 1. With more weight a name would overrule any photo, which weak held-out fits make look wise.
_WEIGHTS = (0, 0.125, 0.25, 0.5, 1)


def fit_name_prior(prior: NamePrior, summaries: Tensor, held_out: HeldOutOutputs, job: Job) -> HeldOutOutputs:
    """Sets the prior's weight, and adds the prior to the held-out logits."""
    by_name = prior.probabilities(summaries.to(job.device)).cpu()
    weight = _best_weight(held_out, by_name, len(job.train))
    prior.weight.fill_(weight)
    job.progress.say("The class names help, so they count too." if weight else "The class names don't help here.")
    assert held_out.burst_logits is not None
    logits, burst_logits = (part + weight * by_name for part in (held_out.logits, held_out.burst_logits))
    return replace(held_out, logits=logits, burst_logits=burst_logits)


def _best_weight(held_out: HeldOutOutputs, by_name: Tensor, trained: int) -> float:
    """The one with the least log loss on left-out training photos."""
    labels, groups = labels_of(held_out.samples[:trained]), groups_of(held_out.samples[:trained])
    logits, guesses = held_out.logits[:trained].numpy(), by_name[:trained].numpy()
    fair = learnable_without_group(labels, groups)
    if not fair.any():
        # With one photo a class, all there is to go on is whether the names get those right.
        return float(np.mean(guesses.argmax(1) == labels) > 0.75)
    return min(_WEIGHTS, key=lambda weight: fit_temperature((logits + weight * guesses)[fair], labels[fair])[1])

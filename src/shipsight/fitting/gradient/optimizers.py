"""Optimisers, their schedule, and their state as plain tensors."""

from collections.abc import Iterable
from itertools import groupby
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim import SGD, Adam, AdamW, Optimizer

from shipsight.fitting.gradient.muon import Muon
from shipsight.fitting.gradient.stages import Stage

Schedule = Literal["stepped", "constant", "trapezoid"]


def make_optimizer(stage: Stage, parameters: Iterable[nn.Parameter], weight_decay: float, decoupled: bool) -> Optimizer:
    shares = {item: share for module, share in stage.rates for item in module.parameters()}
    # The parameters keep their order, by which a checkpoint numbers them.
    runs = groupby(parameters, lambda item: shares.get(item, 1))
    groups: list[dict[str, Any]] = [{"params": list(run), "share": share} for share, run in runs]
    if stage.optimizer == "sgd":
        return SGD(groups, stage.learning_rate, momentum=0.9, weight_decay=weight_decay, fused=True)
    kind = Muon if stage.optimizer == "muon" else AdamW if decoupled else Adam
    return kind(groups, stage.learning_rate, weight_decay=weight_decay, fused=True)


def set_rate(optimizer: Optimizer, rate: float) -> None:
    for group in optimizer.param_groups:
        group["lr"] = rate * group["share"]


def rate_at(share_done: float, schedule: Schedule) -> float:
    """`stepped` is the first paper's: a tenth of the rate for the third quarter, and a hundredth for the last."""
    if schedule == "trapezoid":
        return min(1, 0.02 + share_done / 0.05, 0.01 + (1 - share_done) / 0.7)
    return 1.0 if schedule == "constant" or share_done < 0.5 else 0.1 if share_done < 0.75 else 0.01


def optimizer_tensors(optimizer: Optimizer) -> dict[str, Tensor]:
    state = optimizer.state_dict()["state"]
    return {f"{index}.{name}": value for index in state for name, value in state[index].items()}


def restore_optimizer(optimizer: Optimizer, tensors: dict[str, Tensor]) -> None:
    parameters = [item for group in optimizer.param_groups for item in group["params"]]
    for key, value in tensors.items():
        index, _, name = key.partition(".")
        parameter = parameters[int(index)]
        # The fused kernels need each moment laid out in memory as its parameter is.
        like = torch.empty((), device=parameter.device) if name == "step" else torch.empty_like(parameter)
        optimizer.state[parameter][name] = like.copy_(value)

"""Optimisers, their schedule, and their state as plain tensors."""

from collections.abc import Iterable
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

from shipsight.fitting.gradient.muon import Muon
from shipsight.fitting.gradient.stages import Stage

Schedule = Literal["stepped", "constant", "trapezoid"]


def make_optimizer(stage: Stage, parameters: Iterable[nn.Parameter], weight_decay: float) -> Optimizer:
    groups: list[dict[str, Any]] = [{"params": list(parameters), "share": 1}]
    if stage.slower:
        module, share = stage.slower
        slow = set(module.parameters())
        groups[0]["params"] = [item for item in groups[0]["params"] if item not in slow]
        groups.append({"params": list(module.parameters()), "share": share})
    if stage.optimizer == "sgd":
        return SGD(groups, stage.learning_rate, momentum=0.9, weight_decay=weight_decay, fused=True)
    return (Muon if stage.optimizer == "muon" else AdamW)(
        groups, stage.learning_rate, weight_decay=weight_decay, fused=True
    )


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

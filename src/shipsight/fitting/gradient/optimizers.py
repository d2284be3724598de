"""Optimisers, their schedule, and their state as plain tensors."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.optim import SGD, AdamW, Optimizer

from shipsight.fitting.gradient.stages import Stage


def make_optimizer(stage: Stage, parameters: Iterable[nn.Parameter], weight_decay: float) -> Optimizer:
    if stage.optimizer == "sgd":
        return SGD(parameters, stage.learning_rate, momentum=0.9, weight_decay=weight_decay, fused=True)
    return AdamW(parameters, stage.learning_rate, weight_decay=weight_decay, fused=True)


def rate_at(share_done: float, schedule: str) -> float:
    """The first paper's schedule: a tenth of the rate for the third quarter, and a hundredth for the last."""
    return 1.0 if schedule == "constant" or share_done < 0.5 else 0.1 if share_done < 0.75 else 0.01


def optimizer_tensors(optimizer: Optimizer) -> dict[str, Tensor]:
    state = optimizer.state_dict()["state"]
    return {f"{index}.{name}": value for index in state for name, value in state[index].items()}


def restore_optimizer(optimizer: Optimizer, tensors: dict[str, Tensor]) -> None:
    parameters = optimizer.param_groups[0]["params"]
    for key, value in tensors.items():
        index, _, name = key.partition(".")
        parameter = parameters[int(index)]
        # The fused kernels need each moment laid out in memory as its parameter is.
        like = torch.empty((), device=parameter.device) if name == "step" else torch.empty_like(parameter)
        optimizer.state[parameter][name] = like.copy_(value)

"""A stage of gradient training, and the kinds that most methods need."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from torch import Tensor, nn

from shipsight.fitting.job import Sample
from shipsight.fitting.settings import GradientConfig, OptimizerName
from shipsight.nn.networks.classifier import Classifier

Inputs = tuple[Tensor, ...]
Batches = Iterable[tuple[Inputs, Tensor]]  # inputs and labels


@dataclass(frozen=True)
class Stage:
    name: str
    learning: Sequence[nn.Module]  # Everything else is frozen, batch statistics included.
    loss: Callable[[Inputs, Tensor, int], Tensor]  # from the inputs, the labels and the step
    logits: Callable[[Inputs], Tensor] | None  # for validation; None if the stage doesn't classify
    optimizer: OptimizerName | Literal["muon"]
    learning_rate: float
    epochs: float | None = None
    steps: int | None = None
    pairs: bool = False
    # Frozen work that turns a batch of pictures into the inputs. It is done once, on a few fixed views of each photo.
    encode: Callable[[Tensor], Inputs] | None = None
    most_views: int | None = None  # fewer than the settings', where that work gives large maps
    # A closed-form fit on plain training photos, such as principal axes or k-means, made before the first step.
    initialise: Callable[[Batches], None] | None = None
    solves: bool = False  # That fit is the whole stage, and sees every fixed view of every training photo.
    # What else the loss needs to know of a sample. It comes last in the inputs.
    annotate: Callable[[Sample], Tensor] | None = None
    augmented: bool = True
    view: tuple[int, int] | None = None  # the size of its fresh augmented views, if not the network's
    # Parts of `learning` with a factor on the rate: less for a pretrained backbone, or more for a new classifier.
    rates: Sequence[tuple[nn.Module, float]] = ()


def own_stage(
    name: str,
    network: Classifier,
    config: GradientConfig,
    learning: Sequence[nn.Module],
    loss: Callable[..., Tensor],
    length: float = 1,
    rate: float = 1,
    **changes: Any,
) -> Stage:
    """`loss` takes the inputs and then the labels. `length` and `rate` multiply the configured ones."""
    assert config.learning_rate
    stage = Stage(
        name,
        learning,
        loss=lambda inputs, labels, step: loss(*inputs, labels),
        logits=lambda inputs: network.classify(*inputs).logits,
        optimizer=config.optimizer,
        learning_rate=rate * config.learning_rate,
        epochs=config.epochs and length * config.epochs,
        steps=config.steps and math.ceil(length * config.steps),
    )
    return replace(stage, **changes)


def tuning_stage(network: Classifier, config: GradientConfig, learning: Sequence[nn.Module]) -> Stage:
    assert config.learning_rate
    return Stage(
        "Fine-tuning",
        [*learning, network.head],
        loss=lambda inputs, labels, step: network.head.loss(network.body(*inputs).vector, labels, step),
        logits=lambda inputs: network.classify(*inputs).logits,
        optimizer=config.optimizer,
        learning_rate=config.learning_rate,
        epochs=config.epochs,
        steps=config.steps,
        pairs=config.pairs or config.loss == "n-pair",
    )


def classifier_stage(
    network: Classifier, config: GradientConfig, learning_rate: float, epochs: float | None, steps: int | None = None
) -> Stage:
    return Stage(
        "Training the classifier",
        [network.head],
        loss=lambda inputs, labels, step: network.head.loss(inputs[0], labels, step),
        logits=lambda inputs: network.head(*inputs),
        optimizer=config.optimizer,
        learning_rate=learning_rate,
        epochs=epochs,
        steps=steps,
        pairs=config.pairs or config.loss == "n-pair",
        encode=lambda batch: (network.body(batch).vector,),
    )


def with_quicker_classifiers(stages: Sequence[Stage], classes: int, factor: float) -> list[Stage]:
    """A new classifier that learns beside pretrained layers gets a higher rate, or they would fit its randomness."""
    done, started = [], set[nn.Module]()
    for stage in stages:
        layers = [layer for part in stage.learning for layer in part.modules() if list(layer.parameters(False))]
        new = [layer for layer in layers if getattr(layer, "out_features", 0) == classes and layer not in started]
        beside_others = any(isinstance(layer, nn.Conv2d | nn.LayerNorm) for layer in layers)
        done.append(replace(stage, rates=[(layer, factor) for layer in new]) if beside_others else stage)
        started.update(layers)
    return done

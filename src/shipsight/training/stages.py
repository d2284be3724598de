"""A stage of gradient training, and the two kinds that most methods need."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from shipsight.nn.classifier import Classifier
from shipsight.training.settings import GradientConfig, OptimizerName

Inputs = tuple[Tensor, ...]


@dataclass(frozen=True)
class Stage:
    name: str
    learning: Sequence[nn.Module]  # Everything else is frozen, batch statistics included.
    loss: Callable[[Inputs, Tensor, int], Tensor]  # from the inputs, the labels and the step
    scores: Callable[[Inputs], Tensor] | None  # for validation; None if the stage doesn't classify
    optimizer: OptimizerName
    learning_rate: float
    epochs: float | None = None
    steps: int | None = None
    pairs: bool = False
    # Frozen work that turns a batch of pictures into the inputs. It is done once, on a few fixed views of each photo.
    encode: Callable[[Tensor], Inputs] | None = None


def tuning_stage(network: Classifier, config: GradientConfig, learning: Sequence[nn.Module]) -> Stage:
    assert config.learning_rate
    return Stage(
        "Fine-tuning",
        [*learning, network.head],
        loss=lambda inputs, labels, step: network.head.loss(network.body(*inputs).vector, labels, step),
        scores=lambda inputs: network.classify(*inputs).scores,
        optimizer=config.optimizer,
        learning_rate=config.learning_rate,
        epochs=config.epochs,
        steps=config.steps,
        pairs=config.loss == "n-pair",
    )


def classifier_stage(
    network: Classifier, config: GradientConfig, learning_rate: float, epochs: float | None, steps: int | None = None
) -> Stage:
    return Stage(
        "Training the classifier",
        [network.head],
        loss=lambda inputs, labels, step: network.head.loss(inputs[0], labels, step),
        scores=lambda inputs: network.head(*inputs),
        optimizer=config.optimizer,
        learning_rate=learning_rate,
        epochs=epochs,
        steps=steps,
        pairs=config.loss == "n-pair",
        encode=lambda batch: (network.body(batch).vector,),
    )

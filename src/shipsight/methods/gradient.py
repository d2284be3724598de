"""What the methods on the gradient loop share."""

from collections.abc import Callable
from typing import Any, TypeVar

from shipsight.methods.method import Method
from shipsight.nn.classifier import Body, Classifier
from shipsight.nn.head import Head
from shipsight.training.job import Evidence, Job
from shipsight.training.pretrained import Weights
from shipsight.training.settings import GradientConfig
from shipsight.training.stages import Stage

Settings = TypeVar("Settings", bound=GradientConfig)


def gradient_method(
    name: str,
    summary: str,
    config: type[Settings],
    backbone: Callable[[Settings], Any],
    body: Callable[[Settings, Any, Weights], Body],
    stages: Callable[[Classifier, Settings, Job], list[Stage]],
) -> Method[Settings, Classifier]:
    """`backbone` builds a timm model, `body` builds on it once it has its weights, and `stages` say how to train."""

    def network(settings: Settings, classes: int, weights: Weights) -> Classifier:
        assert settings.size
        base = backbone(settings)
        if settings.pretrained:
            weights.fill_backbone(base)
        built = body(settings, base, weights)
        head = Head(built.width, classes, settings.loss, settings.margin, settings.scale)
        return Classifier(built, head, settings.size, base)

    def fit(network: Classifier, settings: Settings, job: Job) -> Evidence:
        from shipsight.training.loop import Trainer  # Predicting shouldn't wait for accelerate to import.

        return Trainer(network, settings, job, stages(network, settings, job)).run()

    return Method(name, summary, config, network, fit)

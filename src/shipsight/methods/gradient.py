"""What the methods on the gradient loop share."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import Field
from torch import nn

from shipsight.core.words import count, duration
from shipsight.fitting.gradient.stages import Stage, with_quicker_classifiers
from shipsight.fitting.held_out import HeldOutOutputs
from shipsight.fitting.job import Job
from shipsight.fitting.pretrained import Weights
from shipsight.fitting.settings import ConvolutionalConfig, GradientConfig
from shipsight.methods.method import Method
from shipsight.nn.encoders.backbones import build_backbone
from shipsight.nn.encoders.body import Body, ScoringBody
from shipsight.nn.encoders.trunk import Trunk
from shipsight.nn.heads import Head
from shipsight.nn.networks.classifier import Classifier

type Stages[Settings] = Callable[[Classifier, Settings, Job], list[Stage]]


class OwnLossConfig(ConvolutionalConfig):
    """For a method whose losses are part of its definition."""

    loss: Literal["softmax"] = "softmax"
    label_smoothing: float = Field(0, ge=0, le=0)


def gradient_method[Settings: GradientConfig](
    name: str,
    summary: str,
    config: type[Settings],
    body: Callable[[Settings, Any, int, Weights], Body],
    stages: Stages[Settings],
) -> Method[Settings, Classifier]:
    """`body` builds on a timm backbone that has its weights, for a number of classes. `stages` say how to train."""

    def network(settings: Settings, classes: int, weights: Weights) -> Classifier:
        assert settings.size
        base = build_backbone(settings.backbone)
        if settings.pretrained:
            weights.fill_backbone(base)
        built = body(settings, base, classes, weights)
        if isinstance(built, ScoringBody):
            return Classifier(built, nn.Identity(), settings.size, base)
        head = Head(
            built.width,
            classes,
            settings.loss,
            settings.margin,
            settings.scale,
            settings.pairing(),
            settings.label_smoothing,
        )
        return Classifier(built, head, settings.size, base)

    def fit(network: Classifier, settings: Settings, job: Job) -> HeldOutOutputs:
        # Predicting shouldn't wait for accelerate to import.
        from shipsight.fitting.gradient.classifier_plan import ClassifierPlan
        from shipsight.fitting.gradient.eta import seconds_remaining
        from shipsight.fitting.gradient.loop import Trainer

        own = with_quicker_classifiers(stages(network, settings, job), len(job.classes), settings.classifier_factor())
        plan = ClassifierPlan(network, settings, job, own)
        trainer = Trainer(plan)
        if job.progress.visible:
            size, expected = "×".join(map(str, network.size)), seconds_remaining(plan, trainer.state.position)
            job.progress.say(
                f"Validating on {count(len(plan.val), 'photo')}, at {size}. Expect about {duration(expected)}."
            )
        trainer.run()
        return plan.held_out_outputs()

    return Method(name, summary, config, network, fit)


def trunk_method[Settings: GradientConfig](
    name: str,
    summary: str,
    config: type[Settings],
    body: Callable[[Settings, Trunk, int], Body],
    stages: Stages[Settings],
) -> Method[Settings, Classifier]:
    """For a method that works on the feature maps of any convolutional backbone. Its features include `middle`."""

    def on_trunk(settings: Settings, base: Any, classes: int, _: Weights) -> Body:
        trunk = Trunk(base)
        built = body(settings, trunk, classes)
        built.middle_width = trunk.middle_width
        return built

    return gradient_method(name, summary, config, on_trunk, stages)

"""The second paper (Zhang et al., 2022): a VGG branch and an Inception branch, bilinear pooling and AM-Softmax."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from timm.models import VGG
from torch import Tensor, nn

from shipsight.core.errors import ShipsightError
from shipsight.fitting.augment import Augmentation
from shipsight.fitting.gradient.ridge_start import MOST_PHOTOS, solved
from shipsight.fitting.gradient.stages import Inputs, Stage, classifier_stage, tuning_stage
from shipsight.fitting.job import Job
from shipsight.fitting.pretrained import Weights
from shipsight.fitting.settings import GradientConfig, LocalPath, OptimizerName
from shipsight.methods.gradient import gradient_method
from shipsight.nn.encoders.backbones import build_backbone
from shipsight.nn.encoders.bilinear import Averaged, Bilinear
from shipsight.nn.encoders.body import Body
from shipsight.nn.encoders.inception import SHARED_STAGES, inception_branch, vgg_branch
from shipsight.nn.heads import MARGINS, LossName
from shipsight.nn.networks.classifier import Classifier

_IMITATION_RATE, _IMITATION_VIEWS = 5e-3, 2
_IN_MODEL_FILE = "network.body.branches.inception."


class BcnnConfig(GradientConfig):
    PAPER: ClassVar[dict[str, Any]] = {
        "size": 448,
        "batch_size": 16,
        "accumulate": 16,
        "classifier_epochs": 55,
        "classifier_learning_rate": 1e-2,
        "epochs": 30,
        "learning_rate": 1e-3,
        "schedule": "constant",
    }
    EFFORT: ClassVar[float] = 0.2
    BACKBONES: ClassVar[str] = "^vgg"
    BRANCHES: ClassVar[tuple[str, ...]] = ("vgg",)

    backbone: str = "vgg16.tv_in1k"
    optimizer: OptimizerName = "sgd"
    weight_decay: float = Field(1e-5, ge=0)
    augment: Augmentation = "online"
    ridge: bool | None = None  # solves for the classifier, in place of its epochs
    classifier_epochs: float = Field(55, ge=0)
    classifier_learning_rate: float | None = Field(None, gt=0)

    def usual_rate(self) -> float:
        return 0.1 if self.optimizer == "sgd" else 0.02

    def fitted_to(self, job: Job) -> Self:
        # On unit vectors, only a scaled cosine has gradients large enough for the paper's rate.
        rate = {"sgd": 1e-2, "adam": 1e-4}[self.optimizer] * (1 if self.loss in MARGINS else 100)
        update: dict[str, Any] = {"classifier_learning_rate": self.classifier_learning_rate or rate}
        few = len(job.train) <= MOST_PHOTOS
        if self.ridge and not few:
            raise ShipsightError(f"ridge takes at most {MOST_PHOTOS:,} photos; set ridge=false")
        steps_given = {"classifier_epochs", "classifier_learning_rate"} & self.model_fields_set
        if self.ridge is None and few and self.classifier_epochs and not steps_given:
            update["ridge"] = True
        return super().fitted_to(job).model_copy(update=update)

    @model_validator(mode="after")
    def _nothing_random_is_frozen(self) -> Self:
        if self.classifier_epochs and not self.pretrained:
            raise ValueError("without pretrained weights there is nothing to freeze; set classifier_epochs=0")
        return self


class InceptionConfig(BcnnConfig):
    USUAL: ClassVar[dict[str, Any]] = {"imitation_epochs": 10}
    BRANCHES: ClassVar[tuple[str, ...]] = ("inception",)

    stacks: int = Field(2, ge=1, le=2)
    inception_weights: LocalPath = None  # a model made by `shipsight pretrain`
    imitation_epochs: float = Field(20, gt=0)  # used when there are no such weights


class ProposedConfig(InceptionConfig):
    BRANCHES: ClassVar[tuple[str, ...]] = ("vgg", "inception")

    loss: LossName = "am-softmax"


class MixedConfig(ProposedConfig):
    loss: LossName = "softmax"


class PretrainConfig(InceptionConfig):
    USUAL: ClassVar[dict[str, Any]] = {}
    EFFORT: ClassVar[float] = 1

    classifier_epochs: float = Field(0, ge=0)
    imitation_epochs: float = Field(5, ge=0)  # 0 starts the modules at random


def _body(pooling: Callable[..., Body], config: BcnnConfig, backbone: Any, classes: int, weights: Weights) -> Body:
    if not isinstance(backbone, VGG):
        raise ShipsightError(f"the bilinear methods need a VGG backbone, not {config.backbone}")
    branches = {"vgg": vgg_branch(backbone)}
    if isinstance(config, InceptionConfig):
        branches["inception"] = inception_branch(branches["vgg"], config.stacks)
        if config.inception_weights:
            weights.fill(branches["inception"], config.inception_weights, "an Inception branch", _IN_MODEL_FILE)
    return pooling({name: branches[name] for name in config.BRANCHES})


def _stages(network: Classifier, config: BcnnConfig, job: Job) -> list[Stage]:
    assert config.classifier_learning_rate
    classifier = classifier_stage(network, config, config.classifier_learning_rate, config.classifier_epochs)
    stages = [
        solved(classifier, network.head) if config.ridge else classifier,
        tuning_stage(network, config, [network.body]),
    ]
    if (
        isinstance(config, InceptionConfig)
        and config.pretrained
        and config.imitation_epochs
        and not config.inception_weights
    ):
        teacher = build_backbone(config.backbone)
        job.weights.fill_backbone(teacher)
        student: Any = network.body.get_submodule("branches.inception")
        stages.insert(0, _imitation(vgg_branch(teacher).to(job.device), student, config.imitation_epochs))
    return stages


def _imitation(teacher: nn.Sequential, student: nn.Sequential, epochs: float) -> Stage:
    """No pretrained Inception branch exists, so its modules first learn to give what VGG's last three stages give."""
    teacher.eval().to(memory_format=torch.channels_last)
    modules = list(student[SHARED_STAGES:])
    pool, first = modules[0].children()

    def teach(batch: Tensor) -> Inputs:
        outputs = [teacher[:SHARED_STAGES](batch)]
        for stage in teacher[SHARED_STAGES:]:
            outputs.append(stage(outputs[-1]))
        return pool(outputs[0]), *outputs[1:]  # Pooled first, the largest map takes a quarter of the memory.

    def loss(inputs: Inputs, labels: Tensor, step: int) -> Tensor:
        maps, *targets = inputs
        total = maps.new_zeros((), dtype=torch.float32)
        for module, target in zip([first, *modules[1:]], targets, strict=True):
            maps = module(maps)
            # VGG's activations are of any size, and batch norm's are near 1. Later normalisation removes the factor.
            total = total + F.mse_loss(
                maps.float(), target.float() / target.float().square().mean().sqrt().clamp(min=1e-6)
            )
        return total

    name = "Initialising the Inception branch"
    return Stage(name, modules, loss, None, "adam", _IMITATION_RATE, epochs, encode=teach, most_views=_IMITATION_VIEWS)


INCEPTION_BCNN, BCNN, BCNN_I, BCNN_II, INCEPTION = (
    gradient_method(name, summary, config, partial(_body, pooling), _stages)
    for name, summary, config, pooling in [
        (
            "inception-bcnn",
            "Second paper: VGG-16 and Inception branches, pooled bilinearly, with AM-Softmax.",
            ProposedConfig,
            Bilinear,
        ),
        ("bcnn", "Its ablation with VGG-16 as both branches, under softmax.", BcnnConfig, Bilinear),
        ("bcnn-i", "Its ablation with Inception as both branches, under softmax.", InceptionConfig, Bilinear),
        ("bcnn-ii", "Its ablation with both branches, under softmax.", MixedConfig, Bilinear),
        ("inception", "The Inception branch alone. `shipsight pretrain` trains this.", PretrainConfig, Averaged),
    ]
)

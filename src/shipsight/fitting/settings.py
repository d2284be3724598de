"""The typed settings that methods build theirs from."""

import math
import re
import statistics
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import torch
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, model_validator

from shipsight.fitting.augment import Augmentation
from shipsight.fitting.job import Job
from shipsight.nn.encoders.backbones import build_backbone
from shipsight.nn.heads import MARGINS, LossName, Pairing

# A model file holds only the name, because a path says something of its owner.
LocalPath = Annotated[Path | None, PlainSerializer(lambda path: path and path.name)]


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # Matches the names of the backbones that the method can use.
    BACKBONES: ClassVar[str] = ""

    backbone: str

    @classmethod
    def suits(cls, backbone: str) -> bool:
        return bool(re.search(cls.BACKBONES, backbone))

    def fitted_to(self, job: Job) -> Self:
        """These settings, with those that follow the data filled in."""
        return self


def _width_and_height(size: Any) -> Any:
    sides = re.split("[x×,]", size.lower()) if isinstance(size, str) else [size] if isinstance(size, int) else size
    return sides * 2 if isinstance(sides, list) and len(sides) == 1 else sides


_LEAST_STEPS, _HEAD_RATE, _PAIR_TEMPERATURE = 200, 10, 0.1

OptimizerName = Literal["sgd", "adam"]
Side = Annotated[int, Field(ge=32, le=2048)]
Size = Annotated[tuple[Side, Side] | None, BeforeValidator(_width_and_height)]


def usual_size(job: Job, side: int, cell: int) -> tuple[int, int]:
    """The area of a square of this side, in the photos' usual shape and in whole cells of the backbone."""
    stretch = math.sqrt(min(6, max(1 / 6, statistics.median(sample.aspect for sample in job.train))))
    return cell * round(side * stretch / cell), cell * round(side / stretch / cell)


class GradientConfig(Config):
    """For methods that the gradient loop trains."""

    PAPER: ClassVar[dict[str, Any]] = {
        "size": 224,
        "steps": 40_000,
        "batch_size": 16,
        "optimizer": "sgd",
        "learning_rate": 1e-2,
        "weight_decay": 5e-4,
        "augment": "both",
    }
    # A method's own defaults, which the preset does without.
    USUAL: ClassVar[dict[str, Any]] = {}
    # The default length, beside that of a ResNet.
    EFFORT: ClassVar[float] = 1

    preset: Literal["paper"] | None = None
    pretrained: bool = True
    size: Size = None
    loss: LossName = "softmax"
    margin: float | None = Field(None, ge=0)
    scale: float | None = Field(None, gt=0)
    label_smoothing: float = Field(0, ge=0, lt=1)
    pairs: bool = False  # N-pair's batches, whatever the loss
    pair_warmup: int = Field(0, ge=0)  # steps without the N-pair loss
    pair_ramp: int = Field(0, ge=0)  # further steps over which its weight rises
    pair_temperature: float | None = Field(None, ge=0)  # of its normalised embeddings; 0 leaves them as they are
    epochs: float | None = Field(None, gt=0)
    steps: int | None = Field(None, ge=0)
    batch_size: int = Field(16, ge=2, le=4096)
    accumulate: int = Field(1, ge=1, le=4096)
    optimizer: OptimizerName = "adam"
    learning_rate: float | None = Field(None, gt=0)
    head_rate: float | None = Field(None, gt=0)  # a new classifier's, beside that
    weight_decay: float = Field(5e-4, ge=0)
    schedule: Literal["stepped", "constant", "trapezoid"] = "stepped"
    augment: Augmentation = "both"
    views: int = Field(4, ge=0, le=64)
    validation_share: float = Field(0.15, gt=0, le=0.5)
    precision: Literal["auto", "float32", "bfloat16"] = "auto"

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("preset") != "paper":
            return cls.USUAL | given
        overruled = ({"epochs", "steps"} if given.keys() & {"epochs", "steps"} else set()) | (
            {"learning_rate"} if given.get("optimizer") == "adam" else set()
        )
        return {key: value for key, value in cls.PAPER.items() if key not in overruled} | given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.epochs is not None and self.steps is not None:
            raise ValueError("give epochs or steps, not both")
        if self.loss not in MARGINS and (self.margin is not None or self.scale is not None):
            raise ValueError(f"margin and scale have no effect on the {self.loss} loss")
        if self.loss == "a-softmax" and self.margin is not None and self.margin < 1:
            raise ValueError("the a-softmax margin multiplies the angle, so it is at least 1")
        return self

    def fitted_to(self, job: Job) -> Self:
        size = usual_size(job, 224, 14 if "patch14" in self.backbone else 32)
        least = _LEAST_STEPS * self.batch_size * self.accumulate / len(job.train)
        epochs = round(self.EFFORT * max(10, 320 / math.sqrt(len(job.train)), least), 1)
        rate = {"sgd": 1e-2, "adam": 1e-3}[self.optimizer] * self.usual_rate()
        length = {"epochs": self.epochs or epochs} if self.steps is None else {}
        return self.model_copy(update={"size": self.size or size, "learning_rate": self.learning_rate or rate} | length)

    def pairing(self) -> Pairing:
        usual = 0 if self.preset else _PAIR_TEMPERATURE
        return Pairing(
            self.pair_warmup, self.pair_ramp, usual if self.pair_temperature is None else self.pair_temperature
        )

    def classifier_factor(self) -> float:
        return self.head_rate or (1 if self.preset else _HEAD_RATE)

    def usual_rate(self) -> float:
        """The default learning rate, beside that of a ResNet."""
        return 1


class AnyBackboneConfig(GradientConfig):
    backbone: str = "resnet50.a1_in1k"

    def usual_rate(self) -> float:
        # Without batch norm to absorb it, a ResNet's rate wrecks pretrained features in a few steps.
        with torch.device("meta"):
            layers = build_backbone(self.backbone).modules()
        return 1 if any(isinstance(layer, torch.nn.BatchNorm2d) for layer in layers) else 0.05


class ConvolutionalConfig(AnyBackboneConfig):
    BACKBONES: ClassVar[str] = "^(?!vit|deit|swin|eva|beit)"


def published(backbone: str) -> dict[str, Any]:
    """The first paper trains every method that it compares in the same way, each on its own backbone."""
    return GradientConfig.PAPER | {"backbone": backbone}

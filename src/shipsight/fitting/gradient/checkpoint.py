"""A run's whole state in one safetensors file, written atomically. Nothing in it is pickled."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from shipsight.core.errors import ShipsightError
from shipsight.core.outputs import write_whole
from shipsight.fitting.job import Job
from shipsight.fitting.settings import Config

_KEY = "shipsight-checkpoint"
CHECKPOINT_VERSION = 1

Tensors = dict[str, Tensor]


class Measurement(BaseModel):
    """One line of the metrics log."""

    stage: str
    step: int
    learning_rate: float
    loss: float
    val_loss: float | None = None
    val_macro_accuracy: float | None = None
    val_photos: int = 0


class Position(BaseModel):
    format_version: int = CHECKPOINT_VERSION
    stage: int = 0
    step: int = 0  # steps finished in that stage
    losses: list[float] = []  # since the last measurement
    history: list[Measurement] = []


@dataclass
class Checkpoint:
    position: Position = field(default_factory=Position)
    network: Tensors = field(default_factory=dict)
    optimizer: Tensors = field(default_factory=dict)

    def write(self, path: Path) -> None:
        parts = {"network": self.network, "optimizer": self.optimizer}
        tensors = {f"{part}/{key}": value.cpu().contiguous() for part in parts for key, value in parts[part].items()}
        write_whole(path, save(tensors, {_KEY: self.position.model_dump_json()}))

    @classmethod
    def read(cls, path: Path) -> Checkpoint:
        try:
            with safe_open(path, "pt") as file:
                checkpoint = cls(Position.model_validate_json(file.metadata()[_KEY]))
                if checkpoint.position.format_version > CHECKPOINT_VERSION:
                    raise ShipsightError(
                        f"{path} was written by a newer shipsight; upgrade, or delete it to start again"
                    )
                for name in file.keys():  # noqa: SIM118
                    part, _, key = name.partition("/")
                    if part != "best":  # Version 1 may also hold a second copy of the network.
                        getattr(checkpoint, part)[key] = file.get_tensor(name).clone()
        except SafetensorError, ValidationError, KeyError, TypeError, AttributeError:
            raise ShipsightError(f"{path} is not a readable checkpoint; delete it to start again") from None
        return checkpoint


def checkpoint_path(job: Job, config: Config, batches_per_step: int, contents: list[object]) -> Path | None:
    """Named after all that decides the run, so another run neither resumes from it nor replaces it."""
    if job.out is None:
        return None
    # Defaults are left out, so that adding a setting in a later release doesn't orphan a checkpoint.
    settings = config.model_dump(mode="json", exclude_defaults=True)
    run = json.dumps(
        [type(config).__name__, settings, job.seed, job.weights.digest, batches_per_step, contents], sort_keys=True
    )
    return job.out.with_name(f"{job.out.name}.{hashlib.sha256(run.encode()).hexdigest()[:8]}.checkpoint")

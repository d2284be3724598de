"""One arm on one split: trained, scored and stored, so that it is never done twice."""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError
from torch.utils.flop_counter import FlopCounterMode

from shipsight.core.code import code_digest
from shipsight.core.errors import ShipsightError, first_line
from shipsight.core.files import StrPath
from shipsight.core.images import Crop, load_photo
from shipsight.core.outputs import file_name, write_whole
from shipsight.core.progress import Progress
from shipsight.data.splits import balanced_sample
from shipsight.explanation.explain import explain
from shipsight.explanation.results import Explanation
from shipsight.fitting.gradient.checkpoint import Measurement
from shipsight.inference.predict import classifications
from shipsight.metrics import confusion_matrix, macro_accuracy
from shipsight.model.model import Model
from shipsight.reports.pictures import data_address, fitted, with_map
from shipsight.studies.declaration import Arm
from shipsight.studies.protocol import Pool, Split
from shipsight.training.train import train

_MAPPED_PHOTOS, _MAP_SIDE = 2, 300


class Outcome(BaseModel):
    arm: str
    repeat: int
    method: str
    error: str | None = None
    backbone: str = ""
    size: str = ""
    photos: int = 0
    macro_accuracy: float | None = None
    validation_accuracy: float | None = None  # `train`'s own estimate, which owes nothing to the test photos
    train_seconds: float = 0
    photos_per_second: float = 0
    megabytes: float = 0
    gigaflops: float = 0  # for one test photo
    classes: list[str] = []
    confusion_matrix: list[list[int]] = []
    tested: list[tuple[int, int, bool]]  # each test photo's class and group, and whether it was named rightly
    history: list[Measurement] = []
    maps: list[dict[str, str]] = []  # for a few test photos: each map's name and picture


@dataclass(frozen=True)
class Trial:
    arm: Arm
    repeat: int
    seed: int
    pool: Pool
    split: Split
    weights: StrPath | None
    device: str

    def outcome(self, folder: Path, wait: bool, progress: Progress) -> Outcome | None:
        """None if another process is on it and `wait` is false. A failure is not stored, so it is tried again."""
        stem = folder / "runs" / f"{file_name(self.arm.name)}-{self.repeat + 1}-{self._digest()}"
        try:
            with FileLock(f"{stem}.lock", timeout=-1 if wait else 0):
                with suppress(FileNotFoundError, ValidationError):
                    return Outcome.model_validate_json(stem.with_suffix(".json").read_bytes())
                progress.say(f"{self.arm.name}, repeat {self.repeat + 1}")
                outcome = self._attempt(stem.with_suffix(".safetensors"), progress)
                if outcome.error:
                    progress.say(f"{self.arm.name} failed: {outcome.error}")
                else:
                    write_whole(stem.with_suffix(".json"), outcome.model_dump_json().encode())
                    stem.with_suffix(".safetensors").unlink()
                return outcome
        except Timeout:
            return None

    def _digest(self) -> str:
        """Of all that decides the run, so changed photos, settings, weights or code never reuse an old result."""
        parts = [self.split.train, self.split.val, self.split.test]
        photos = [[(self.pool.digests[at], self.pool.examples[at].label) for at in part] for part in parts]
        files = [self.weights, *(value for key, value in sorted(self.arm.settings.items()) if key.endswith("_weights"))]
        run = [
            self.arm.model_dump(),
            self.seed,
            photos,
            [_contents(Path(file)) for file in files if file],
            code_digest(),
        ]
        return hashlib.sha256(json.dumps(run, sort_keys=True, default=str).encode()).hexdigest()[:10]

    def _attempt(self, path: Path, progress: Progress) -> Outcome:
        outcome = Outcome(arm=self.arm.name, repeat=self.repeat + 1, method=self.arm.method, tested=[])
        try:
            return self._measured(outcome, path, progress)
        except Exception as error:  # Whatever stops one arm, such as running out of memory, must not stop the rest.
            cause = str(error) if isinstance(error, ShipsightError) else f"{type(error).__name__}: {first_line(error)}"
            return outcome.model_copy(update={"error": cause})

    def _measured(self, outcome: Outcome, path: Path, progress: Progress) -> Outcome:
        taught = self.pool.dataset(train=self.split.train_for(self.arm, self.pool.labels), val=self.split.val)
        model = train(
            taught,
            path,
            method=self.arm.method,
            settings=self.arm.settings,
            seed=self.seed,
            weights=self.weights,
            device=self.device,
            progress=progress.visible,
        )
        began = time.perf_counter()
        examples = [self.pool.examples[at] for at in self.split.test]
        results = list(classifications(model.model, (example.crop for example in examples)))
        seconds, settings, log = time.perf_counter() - began, model.metadata.settings, Path(f"{path}.metrics.jsonl")
        # A class that this arm never saw counts as missed, so that all arms are scored on the same classes.
        classes, labels, groups = (
            self.pool.classes,
            self.pool.labels[self.split.test],
            self.pool.groups[self.split.test],
        )
        predicted = np.array([classes.index(model.classes[item.probabilities.argmax()]) for item in results])
        measured = {
            "backbone": settings["backbone"],
            "size": "×".join(map(str, settings.get("size", []))),
            "photos": model.report.photos,
            "macro_accuracy": macro_accuracy(labels, predicted, groups)[0],
            "validation_accuracy": model.report.estimated_macro_accuracy,
            "gigaflops": _gigaflops(model.model, examples[0].crop),
            "train_seconds": model.report.seconds,
            "photos_per_second": len(self.split.test) / seconds,
            "megabytes": path.stat().st_size / 1e6,
            "classes": classes,
            "confusion_matrix": confusion_matrix(labels, predicted, len(classes)).tolist(),
            "tested": list(zip(labels.tolist(), groups.tolist(), (labels == predicted).tolist(), strict=True)),
            "history": list(map(Measurement.model_validate_json, log.read_text().splitlines())) if log.exists() else [],
            "maps": [] if self.repeat else self._maps(model.model),
        }
        return outcome.model_copy(update=measured)

    def _maps(self, model: Model) -> list[dict[str, str]]:
        few = self.split.test[balanced_sample(self.pool.labels[self.split.test], _MAPPED_PHOTOS)]
        crops = [self.pool.examples[at].crop for at in few]
        return [_pictures(item) for item in explain(model, crops) if isinstance(item, Explanation)]


def _contents(path: Path) -> list[tuple[str, int, int]]:
    files = sorted(item for item in [path, *path.glob("*")] if item.is_file())
    return [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _gigaflops(model: Model, crop: Crop) -> float:
    """Of its convolutions and matrix products. A multiplication and its addition count as two."""
    pixels = load_photo(*crop, model.metadata.preprocessing.working_side).pixels
    with FlopCounterMode(display=False) as counter:
        model.runtime.thorough().run([pixels])
    return counter.get_total_flops() / 1e9


def _pictures(item: Explanation) -> dict[str, str]:
    small = fitted(item.pixels, _MAP_SIDE, enlarge=True)
    maps = {f"Evidence for {item.prediction.label}": item.evidence, **item.attention}
    return {"Photo": data_address(small)} | {
        name: data_address(with_map(small, values)) for name, values in maps.items()
    }

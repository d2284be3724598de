"""Recognise ships and other surface targets by fine-grained type, from few labelled photos."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"

# Both libraries report usage to their makers unless told not to, and must be told before they load.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

if TYPE_CHECKING:
    from shipsight.auditing.audit import audit
    from shipsight.core.errors import ShipsightError, Unreadable
    from shipsight.estimator import ShipClassifier as ShipClassifier
    from shipsight.evaluation.results import DetectionEvaluation, Evaluation
    from shipsight.explanation.results import Explanation
    from shipsight.inference.answers import Prediction, Scene, Vessel
    from shipsight.inference.embedding import Match
    from shipsight.model.report import TrainingReport
    from shipsight.recognizer import Recognizer, load
    from shipsight.server.app import make_app
    from shipsight.studies.study import study
    from shipsight.training.distill import distill
    from shipsight.training.from_names import train_from_names
    from shipsight.training.train import train
    from shipsight.video.events import Event, TrackRecord
    from shipsight.video.watch import watch

__all__ = [
    "DetectionEvaluation",
    "Evaluation",
    "Event",
    "Explanation",
    "Match",
    "Prediction",
    "Recognizer",
    "Scene",
    "ShipsightError",
    "TrackRecord",
    "TrainingReport",
    "Unreadable",
    "Vessel",
    "audit",
    "distill",
    "load",
    "make_app",
    "study",
    "train",
    "train_from_names",
    "watch",
]

# Each is imported on first use, so that only what needs torch waits for it.
_HOMES = {
    "DetectionEvaluation": "evaluation.results",
    "Evaluation": "evaluation.results",
    "Event": "video.events",
    "Explanation": "explanation.results",
    "Match": "inference.embedding",
    "Prediction": "inference.answers",
    "Recognizer": "recognizer",
    "Scene": "inference.answers",
    "ShipClassifier": "estimator",  # It needs an extra, so `import *` leaves it out.
    "ShipsightError": "core.errors",
    "TrackRecord": "video.events",
    "TrainingReport": "model.report",
    "Unreadable": "core.errors",
    "Vessel": "inference.answers",
    "audit": "auditing.audit",
    "distill": "training.distill",
    "load": "recognizer",
    "make_app": "server.app",
    "study": "studies.study",
    "train": "training.train",
    "train_from_names": "training.from_names",
    "watch": "video.watch",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'shipsight' has no attribute '{name}'")
    return getattr(import_module(f"shipsight.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]

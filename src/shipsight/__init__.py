"""Recognise ships and other surface targets by fine-grained type, from few labelled photos."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# Both libraries report usage to their makers unless told not to, and must be told before they load.
os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

if TYPE_CHECKING:
    from shipsight.auditing.audit import audit
    from shipsight.core.errors import ShipsightError
    from shipsight.core.explanation import Explanation
    from shipsight.core.results import Evaluation, Prediction, Scene, TrainingReport, Unreadable
    from shipsight.deploy.distill import distill
    from shipsight.recognizer.from_names import train_from_names
    from shipsight.recognizer.recognizer import Recognizer, load
    from shipsight.recognizer.train import train
    from shipsight.server.app import make_app
    from shipsight.studies.study import study
    from shipsight.video.watch import watch

__all__ = [
    "Evaluation",
    "Explanation",
    "Prediction",
    "Recognizer",
    "Scene",
    "ShipsightError",
    "TrainingReport",
    "Unreadable",
    "audit",
    "distill",
    "load",
    "make_app",
    "study",
    "train",
    "train_from_names",
    "watch",
]

# Each is imported on first use, so that only what needs torch waits for it. The rest are results.
_HOMES = {
    "Explanation": "core.explanation",
    "Recognizer": "recognizer.recognizer",
    "ShipsightError": "core.errors",
    "audit": "auditing.audit",
    "distill": "deploy.distill",
    "load": "recognizer.recognizer",
    "make_app": "server.app",
    "study": "studies.study",
    "train": "recognizer.train",
    "train_from_names": "recognizer.from_names",
    "watch": "video.watch",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'shipsight' has no attribute '{name}'")
    return getattr(import_module(f"shipsight.{_HOMES.get(name, 'core.results')}"), name)


def __dir__() -> list[str]:
    return __all__

"""Recognise ships and other surface targets by fine-grained type, from few labelled photos."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from shipsight.core.errors import ShipsightError
    from shipsight.core.results import Evaluation, Prediction, TrainingReport, Unreadable
    from shipsight.recognizer.recognizer import Recognizer, load
    from shipsight.recognizer.train import train

__all__ = ["Evaluation", "Prediction", "Recognizer", "ShipsightError", "TrainingReport", "Unreadable", "load", "train"]

# Imported on first use, lightest first, so that `shipsight --help` doesn't wait for torch.
_HOMES = ("core.errors", "core.results", "recognizer.recognizer", "recognizer.train")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'shipsight' has no attribute '{name}'")
    modules = (import_module(f"shipsight.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__

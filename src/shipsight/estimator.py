"""A scikit-learn estimator."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from shipsight.core.errors import ImageError, ShipsightError, Unreadable
from shipsight.core.inputs import Images
from shipsight.data.in_memory import as_text
from shipsight.data.labels import label_key
from shipsight.model.metadata import DEFAULT_METHOD
from shipsight.training.train import train


class ShipClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """`X` is anything that `Recognizer.predict` takes, but for folders. `model_` is the fitted `Recognizer`."""

    def __init__(
        self,
        method: str = DEFAULT_METHOD,
        quality: Literal["fast", "best"] = "fast",
        settings: Mapping[str, Any] | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self.method, self.quality, self.settings, self.seed, self.device = method, quality, settings, seed, device

    def fit(self, X: Images, y: Iterable[Any], groups: Iterable[Any] | None = None) -> Self:
        labels = np.asarray(list(y))
        self.classes_ = np.unique(labels)
        if len({label_key(as_text(name)) for name in self.classes_}) < len(self.classes_):
            raise ShipsightError("some labels differ only in case or spacing; spell each class one way")
        self.model_ = train(X, labels=labels, groups=groups, **self.get_params())
        _refuse(self.model_.report.unreadable)
        return self

    def predict_proba(self, X: Images) -> np.ndarray:
        check_is_fitted(self)
        answers = self.model_.predict(X)
        _refuse(answers)
        name_of = {label_key(name): name for name in self.model_.classes}
        columns = [name_of.get(label_key(as_text(name))) for name in self.classes_]
        shares = np.array([[answer["probabilities"].get(name, 0) for name in columns] for answer in answers])
        return shares / shares.sum(1, keepdims=True)

    def predict(self, X: Images) -> np.ndarray:
        likeliest = self.predict_proba(X).argmax(1)
        return self.classes_[likeliest]

    def transform(self, X: Images) -> np.ndarray:
        check_is_fitted(self)
        return self.model_.embed(X)


def _refuse(results: Iterable[object]) -> None:
    for item in results:
        if isinstance(item, Unreadable):
            raise ImageError(f"{item.path or 'an image'}: {item.error}")

"""The base of the results that come in lists."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel


class Record(BaseModel, Mapping[str, Any]):
    """It is also a mapping of its fields, so that pandas makes a row of it."""

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

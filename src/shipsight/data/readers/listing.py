"""What one table, list or set of annotations says, before it is weighed against the rest."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

from shipsight.core.errors import ShipsightError, Unreadable
from shipsight.data.examples import Dataset, Split

NO_IMAGE_COLUMN = "has no column of image file names (such as photos/1.jpg)"


class NothingToRead(ShipsightError):
    """A file has no labels for these photos. Among other files, it is passed over with the reason."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} {reason}")
        self.reason = reason


@dataclass(kw_only=True)
class Listing(Dataset):
    """Its examples are whole photos, with an empty label where it gives none. Its splits are those that it states."""

    source: Path  # what a user would name to read this alone
    implied: Split | None = None  # for the rest, by its name or its blank cells
    placed: bool = True  # A split folder that holds `source` holds its photos out too.
    has_labels: bool = True
    guessed_column: bool = False  # No heading said which column holds the labels.
    confirmed: bool = False  # It is our own table, and a person gave its labels.
    proposed: set[str] = field(default_factory=set)  # the labels that a model put forward in it

    def missing(self, name: str, place: str) -> None:
        error = f"no such file (named in {place}); if it is in another folder, name that with --images DIR"
        self.unreadable.append(Unreadable(path=name, error=error))


def disagreement(first: Path, second: Path, about: str) -> ShipsightError:
    return ShipsightError(
        f"{first} and {second} disagree about {about}; in place of the folder, name the one to use, "
        f"as in: {command_for(first)}"
    )


def command_for(source: Path) -> str:
    return shlex.join(["shipsight", "train", str(source), "--out", "model.safetensors"])

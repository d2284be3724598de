"""What `audit` reports."""

from pydantic import BaseModel

from shipsight.core.boxes import Box
from shipsight.core.errors import Unreadable
from shipsight.labelling.table import Proposal


class LabelledPhoto(BaseModel):
    path: str
    label: str
    split: str | None
    box: Box | None


class Suspect(LabelledPhoto):
    suggested: str
    suspicion: float  # the left-out probability of the suggestion, less that of the label


class ClassCount(BaseModel):
    label: str
    train: int
    val: int
    test: int
    groups: int
    checked: bool  # False if its labels could not be checked, so that it can have no suspects


class Audit(BaseModel):
    photos: int
    classes: list[ClassCount]
    unreadable: list[Unreadable]
    duplicates: list[list[LabelledPhoto]]  # byte for byte
    near_duplicates: list[list[LabelledPhoto]]  # resized, mirrored or recompressed
    leaks: list[list[LabelledPhoto]]  # groups that lie in more than one split
    conflicts: list[list[LabelledPhoto]]  # copies with different labels
    suspects: list[Suspect]  # likeliest first
    proposals: list[Proposal] = []  # most worth labelling first
    notes: list[str]

    def findings(self) -> list[tuple[str, str, list[list[LabelledPhoto]]]]:
        """Each kind's title, what to do about it, and its sets of photos."""
        return [
            ("Conflicting labels", "One picture has two labels. Keep the right one.", self.conflicts),
            (
                "Leaks between splits",
                "Copies, or one group, lie in two splits. That flatters test figures.",
                self.leaks,
            ),
            ("Duplicates", "The files are identical. Training already counts each set as one group.", self.duplicates),
            ("Near-duplicates", "One is a resized, mirrored or recompressed copy of another.", self.near_duplicates),
        ]

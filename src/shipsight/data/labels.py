"""Class names: text as the user wrote it, matched without regard to case, spacing or Unicode form."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable

# In the boxes that we write, the class of a target that was not named. Such a box teaches only the finder.
UNNAMED = "too small to name"
# The label of a photo that a person wants left out.
JUNK = "(junk)"
_BACKGROUND = re.compile(r"((open|empty|calm|rough) )?(water|sea|ocean|wave)s?|background|empty|nothing|none")


def label_key(label: str) -> str:
    return unicodedata.normalize("NFC", " ".join(label.split()).casefold())


def unify_labels(labels: Iterable[str], preferred: Iterable[str] = ()) -> tuple[dict[str, str], list[str]]:
    """Maps each spelling to its class's name (a preferred one, or else the commonest), with a note per merge."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, uses in Counter(labels).items():
        spellings[label_key(label)][label] = uses
    known = {label_key(name): name for name in preferred}
    names, notes = {}, []
    for key, uses_of in spellings.items():
        name = known.get(key) or min(uses_of, key=lambda label: (-uses_of[label], label)).strip()
        names.update(dict.fromkeys(uses_of, name))
        if others := sorted(set(uses_of) - {name}):
            notes.append(f"Counted {', '.join(map(repr, others))} as the same class as {name!r}.")
    return names, notes


def is_background(label: str) -> bool:
    """Whether a class is of empty scenes, by its name."""
    return bool(_BACKGROUND.fullmatch(label_key(label).replace("_", " ").replace("-", " ")))

"""What the words in the name of a folder, file, column or cell stand for."""

import re
from collections.abc import Iterable
from functools import lru_cache

from shipsight.data.examples import Split

_SPLITS: dict[str, Split] = {
    **dict.fromkeys(["train", "training", "trainval", "trainset", "trainingset"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "valset", "validationset", "dev", "eval"], "val"),
    **dict.fromkeys(["test", "testing", "testset", "holdout", "heldout"], "test"),
}
_PHOTO_WORDS = {"data", "dataset", "image", "images", "img", "imgs", "jpeg", "jpegimages", "photos", "pics", "pictures"}
_LABEL_WORDS = {"ann", "annotation", "annotations", "label", "labels", "xml", "xmls"}
_DERIVED_WORDS = {"mask", "masks", "previews", "segmentation", "thumbnails", "thumbs", "visualisation", "visualization"}
_FILLERS = {"obj", "part", "set", "split"}
_NO_CLASS_WORDS = {"unlabeled", "unlabelled", "unsorted"}


@lru_cache(10_000)
def words_of(name: str) -> tuple[str, ...]:
    """In lower case. Digits, punctuation and capitals divide them: `PublicTest_2017` is public and test."""
    runs = re.findall(r"[^\W\d_]+", name)
    divided = ([run] if run.lower() in _SPLITS else re.split(r"(?<=[a-z])(?=[A-Z])", run) for run in runs)
    return tuple(word.lower() for words in divided for word in words)


def split_in(name: str) -> Split | None:
    """The split that a name mentions, with any prefix or suffix."""
    splits = {_SPLITS[word] for word in words_of(name) if word in _SPLITS}
    return "train" if splits == {"train", "val"} else splits.pop() if len(splits) == 1 else None


def other_words(name: str) -> list[str]:
    """Those that might name a class."""
    known = _SPLITS.keys() | _PHOTO_WORDS | _LABEL_WORDS | _FILLERS
    return [word for word in words_of(name) if word not in known]


def folder_split(name: str, neighbours: Iterable[str]) -> Split | None:
    """A folder's name is often a class or a project, so other words in it need a partner, or `test` or `val` last."""
    split, more = split_in(name), other_words(name)
    has_partner = any(split_in(other) not in (None, split) and other_words(other) in ([], more) for other in neighbours)
    return split if split and (not more or has_partner or split_in(words_of(name)[-1]) in ("val", "test")) else None


def most_held_out(splits: Iterable[Split | None]) -> Split | None:
    return max(splits, key=(None, "train", "val", "test").index, default=None)


def _made_of(name: str, words: set[str]) -> bool:
    return bool(words_of(name)) and words.issuperset(words_of(name))


def holds_photos(name: str) -> bool:
    return _made_of(name, _PHOTO_WORDS)


def holds_labels(name: str) -> bool:
    return _made_of(name, _LABEL_WORDS)


def holds_derived_pictures(name: str) -> bool:
    """Masks and previews share their photos' names."""
    more = other_words(name)
    return holds_labels(name) or (
        bool(_DERIVED_WORDS & set(more)) and set(more) <= _DERIVED_WORDS | {"class", "object"}
    )


def means_no_class(name: str) -> bool:
    return _made_of(name, _NO_CLASS_WORDS)

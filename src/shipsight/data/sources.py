"""Works out what kind of data set a path holds, and reads it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from shipsight.core.errors import ShipsightError
from shipsight.core.files import StrPath, as_paths, children, images_under, is_image_name
from shipsight.core.words import count, some
from shipsight.data.coco import find_coco, read_coco
from shipsight.data.examples import Dataset, Example, Split, split_named
from shipsight.data.labels import unify_labels
from shipsight.data.public_sets import read_public_set
from shipsight.data.tables import TABLE_SUFFIXES, read_table
from shipsight.data.voc import find_voc, read_voc
from shipsight.data.yolo import YAML_SUFFIXES, find_yolo, read_yolo

Sources = StrPath | Sequence[StrPath] | Dataset

MAX_EXAMPLES = 200_000
_PHOTO_FOLDERS = ("images", "img", "imgs", "photos")


def read_sources(sources: Sources, images: StrPath | None = None, classes: Iterable[str] = ()) -> Dataset:
    """Reads and joins data sets. Labels that match one of `classes` take its spelling."""
    if isinstance(sources, Dataset):
        return Dataset(list(sources.examples), list(sources.notes), list(sources.unreadable))
    paths = as_paths(sources)
    if not paths:
        raise ShipsightError("no data given; name a folder of class folders, a table or a set of boxes")
    if images is not None and not Path(images).is_dir():
        raise ShipsightError(f"--images {images}: no such folder")
    dataset = Dataset()
    for path in paths:
        part = _read(path, None if images is None else Path(images))
        if not part.examples:
            cause = (
                f"{part.unreadable[0].path}: {part.unreadable[0].error}" if part.unreadable else " ".join(part.notes)
            )
            raise ShipsightError(f"{path} has no usable labelled photos. {cause}")
        # A pattern such as `data/*` names the test part too, which must stay out of training.
        if len(paths) > 1:
            _in_split(part, split_named(path.stem))
        dataset.extend(_in_split(part, "train") if any(example.split for example in part.examples) else part)
    if len(dataset.examples) > MAX_EXAMPLES:
        raise ShipsightError(f"{len(dataset.examples):,} examples is more than the limit of {MAX_EXAMPLES:,}")
    names, notes = unify_labels((example.label for example in dataset.examples), classes)
    dataset.examples = [replace(example, label=names[example.label]) for example in dataset.examples]
    dataset.notes += notes
    _drop_repeats(dataset)
    return dataset


def _read(path: Path, images: Path | None) -> Dataset:
    suffix = path.suffix.lower()
    if path.is_dir():
        return _read_folder(path, images)
    if not path.exists():
        raise ShipsightError(f"{path}: no such file or folder")
    if suffix in (*TABLE_SUFFIXES, ".txt"):
        return read_table(path, images)
    if suffix in YAML_SUFFIXES:
        return read_yolo(path)
    if suffix == ".json":
        return read_coco(path, images)
    raise ShipsightError(f"{path} is not a folder, a table (.csv, .tsv, .xlsx), a YOLO .yaml or a COCO .json")


def _read_folder(folder: Path, images: Path | None) -> Dataset:
    if public := read_public_set(folder):
        return public
    if config := find_yolo(folder):
        return read_yolo(config)
    if (folder / "labels").is_dir() and (config := find_yolo(folder.absolute().parent)):
        return read_yolo(config, within=folder)
    if files := find_coco(folder):
        return _joined(read_coco(file, images) for file in files)
    if files := find_voc(folder):
        return read_voc(folder, files, images)

    entries = children(folder)
    above = (folder.resolve(), *folder.resolve().parents)
    subfolders = [path for path in entries if path.is_dir() and path.resolve() not in above]
    splits = [path for path in subfolders if split_named(path.name) and _holds_labels(path)]
    tables = [path for path in entries if path.suffix.lower() in TABLE_SUFFIXES]
    classes = [path for path in subfolders if path not in splits and any(images_under(path))]
    # A flat `test` or `val` folder holds photos that nobody has labelled, never a class.
    classes = [path for path in classes if split_named(path.name) in (None, "train")]
    named_as_classes = [path for path in classes if path.name.lower() not in (*_PHOTO_FOLDERS, "train")]

    if any(split_named(path.name) == "train" for path in splits) or (splits and not classes):
        used, dataset = splits, Dataset()
    elif tables and len(named_as_classes) < 2:
        used = _tables_to_use(folder, tables)
        dataset = _joined(_in_split(read_table(table, images), split_named(table.stem)) for table in used)
        used, splits = [*used, *subfolders], []
    elif len(classes) == 1 and not splits and _holds_labels(classes[0]) and _is_wrapper(classes[0]):
        used, dataset = classes, _read_folder(classes[0], images)
    elif classes:
        used, dataset = classes + splits, _read_class_folders(folder, classes)
    else:
        raise ShipsightError(f"{folder} has no labelled photos; put each class's photos in a folder named after it")
    for path in splits:
        dataset.extend(_in_split(_read_folder(path, images), split_named(path.name)))

    unused = [path.name for path in subfolders + tables if path not in used]
    if loose := sum(is_image_name(path.name) for path in entries if not tables):
        unused.append(count(loose, "loose photo"))
    if unused:
        dataset.notes.append(f"{folder}: did not use {some(unused, 8)}.")
    return dataset


def _holds_labels(folder: Path) -> bool:
    entries = children(folder)
    has_table = any(path.suffix.lower() in TABLE_SUFFIXES for path in entries)
    has_classes = any(path.is_dir() and any(images_under(path)) for path in entries)
    return has_classes or has_table or bool(find_coco(folder) or find_voc(folder))


def _is_wrapper(folder: Path) -> bool:
    """Unzipping often adds a level. It is told from a lone class with subfolders by its name or its splits."""
    repeats_name = folder.name == folder.absolute().parent.name
    return repeats_name or any(split_named(path.name) or path.suffix in YAML_SUFFIXES for path in children(folder))


def _tables_to_use(folder: Path, tables: list[Path]) -> list[Path]:
    by_split = [table for table in tables if split_named(table.stem)]
    if not by_split and len(tables) > 1:
        raise ShipsightError(f"{folder} holds several tables ({some(t.name for t in tables)}); name the one to use")
    return by_split or tables


def _read_class_folders(folder: Path, classes: list[Path]) -> Dataset:
    # A name that the file system couldn't decode has no form in JSON.
    names = {path: path.name.encode(errors="backslashreplace").decode() for path in classes}
    examples = [Example(photo, names[path]) for path in classes for photo in images_under(path)]
    return Dataset(examples, [f"{folder}: {count(len(examples), 'photo')} in {count(len(classes), 'class folder')}."])


def _joined(parts: Iterable[Dataset]) -> Dataset:
    dataset = Dataset()
    for part in parts:
        dataset.extend(part)
    return dataset


def _in_split(dataset: Dataset, split: Split | None) -> Dataset:
    dataset.examples = [replace(example, split=example.split or split) for example in dataset.examples]
    return dataset


def _drop_repeats(dataset: Dataset) -> None:
    """Keeps one entry for a file that is listed twice. If any entry holds it out, it stays held out."""
    rank = {"test": 0, "val": 1, "train": 2, None: 2}
    paths = [example.path.resolve() for example in dataset.examples]
    splits: dict[object, Split | None] = {}
    for path, example in zip(paths, dataset.examples, strict=True):
        key = path, example.box
        splits[key] = min(splits.get(key, example.split), example.split, key=rank.__getitem__)
    kept: dict[object, Example] = {}
    for path, example in zip(paths, dataset.examples, strict=True):
        earlier = kept.get((path, example.box, example.label), example)
        merged = replace(earlier, split=splits[path, example.box], group=earlier.group or example.group)
        kept[path, example.box, example.label] = merged
    if repeats := len(dataset.examples) - len(kept):
        dataset.notes.append(f"Skipped {count(repeats, 'repeated listing')} of the same file.")
    dataset.examples = list(kept.values())

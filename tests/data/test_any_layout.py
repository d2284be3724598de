"""One data set, laid out in many ways. Each reads the same or is refused, and no test photo reaches training."""

import io
import json
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from helpers import blotches, write
from hypothesis import given, settings
from hypothesis import strategies as st

from shipsight import ShipsightError
from shipsight.data.sources import read_sources

CLASSES = ("Fähre", "tug")
PHOTOS = [(split, label) for split in ("train", "train", "val", "test") for label in CLASSES]
SPELLINGS = {"train": ["train", "training"], "val": ["val", "valid", "validation"], "test": ["test", "testing"]}


def jpeg(seed):
    blotches(seed).save(content := io.BytesIO(), "JPEG")
    return content.getvalue()


CONTENTS = list(map(jpeg, range(len(PHOTOS))))


@dataclass
class Layout:
    root: Path
    names: dict  # each split as it is spelt
    photo_folder: str
    repeats: bool  # File names start again in each folder.
    recorded: str
    encoding: str

    def photos(self, pattern=None):
        """Each photo's split as it is spelt, its label, its path, and that path as an annotation records it."""
        used = Counter()
        for (split, label), content in zip(PHOTOS, CONTENTS, strict=True):
            folder = Path((pattern or self.photo_folder).format(split=self.names[split], label=label))
            used[key := folder if self.repeats else None] += 1
            path = folder / f"{used[key]:03}.jpg"
            (self.root / folder).mkdir(parents=True, exist_ok=True)
            (self.root / path).write_bytes(content)
            windows = str(path).replace("/", "\\")
            yield self.names[split], label, path, self.recorded.format(path=path, name=path.name, windows=windows)

    def write(self, name, lines):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes("\r\n".join(lines).encode(self.encoding))

    def by_split(self, photos):
        return [(name, [photo for photo in photos if photo[0] == name]) for name in self.names.values()]

    def lists(self, photos, folder):
        for name, part in self.by_split(photos):
            self.write(f"{folder}{name}.txt", [recorded for *_, recorded in part])


def class_folders_in_splits(layout):
    list(layout.photos("{split}/{label}"))


def splits_in_class_folders(layout):
    list(layout.photos("{label}/{split}"))


def class_folders_and_lists(layout):
    layout.lists(list(layout.photos("{label}")), "")


def class_folders_and_a_table_of_splits(layout):
    layout.write("parts.csv", ["file;usage", *(f"{path};{split}" for split, _, _, path in layout.photos("{label}"))])


def one_table(layout):
    layout.write(
        "all.csv", ["Usage,class,file", *(f"{split},{label},{path}" for split, label, _, path in layout.photos())]
    )


def a_table_for_each_split(layout):
    for name, part in layout.by_split(list(layout.photos())):
        layout.write(f"{name}.tsv", [f"{path}\t{label}" for _, label, _, path in part])


def json_lines(layout):
    for name, part in layout.by_split(list(layout.photos("{split}"))):
        rows = [json.dumps({"file_name": path.name, "label": label}) for _, label, path, _ in part]
        layout.write(f"{name}/metadata.jsonl", rows)


def coco(layout):
    for name, part in layout.by_split(list(layout.photos())):
        content = {
            "categories": [{"id": label, "name": label} for label in CLASSES],
            "images": [{"id": at, "file_name": item[3], "width": 120, "height": 80} for at, item in enumerate(part)],
            "annotations": [
                {"image_id": at, "category_id": item[1], "bbox": [9, 9, 50, 50]} for at, item in enumerate(part)
            ],
        }
        layout.write(f"annotations/instances_{name}.json", [json.dumps(content)])


def voc(layout):
    photos, box = list(layout.photos()), "<xmin>9</xmin><ymin>9</ymin><xmax>59</xmax><ymax>59</ymax>"
    for _, label, path, _ in photos:
        mirrored = Path("Annotations", *(part for part in path.with_suffix(".xml").parts if part != "images"))
        write(
            layout.root / mirrored,
            f"<annotation><object><name>{label}</name><bndbox>{box}</bndbox></object></annotation>",
        )
    layout.lists(photos, "ImageSets/Main/")


def yolo(layout):
    photos = list(layout.photos())
    for _, label, path, _ in photos:
        layout.write(
            str(path.with_suffix(".txt")).replace("images/", "labels/"), [f"{CLASSES.index(label)} .5 .5 .4 .4"]
        )
    layout.write("obj.names", CLASSES)
    layout.lists(photos, "")


FORMS = [class_folders_in_splits, splits_in_class_folders, class_folders_and_lists, class_folders_and_a_table_of_splits]
FORMS += [one_table, a_table_for_each_split, json_lines, coco, voc, yolo]


@st.composite
def split_names(draw):
    pattern = draw(st.sampled_from(["{}", "{}2017", "{}_set", "boats_{}", "{}-images", "obj_{}_data", "{} harbour"]))
    case = draw(st.sampled_from([str.lower, str.upper, str.title]))
    return {split: pattern.format(case(draw(st.sampled_from(words)))) for split, words in SPELLINGS.items()}


def test_every_layout_reads_the_same_or_is_refused(tmp_path_factory):
    outcomes = Counter()

    @settings(max_examples=600)
    @given(
        st.sampled_from(FORMS),
        st.sampled_from(["", "boats-main"]),
        split_names(),
        st.sampled_from(["images", "{split}", "images/{split}", "{split}/images", "{split}/{label}"]),
        st.booleans(),
        st.sampled_from(["{path}", "./{path}", "{name}", "/content/drive/{path}", "D:\\boats\\{windows}"]),
        st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    )
    def check(form, wrapper, names, photo_folder, repeats, recorded, encoding):
        folder = tmp_path_factory.mktemp("set")
        form(Layout(folder / wrapper, names, photo_folder, repeats, recorded, encoding))
        write(folder / "README.txt", "Photos of boats.")
        try:
            dataset = read_sources(folder)
        except ShipsightError:
            # Only a bare name that several photos share is truly ambiguous.
            assert (repeats, recorded) == (True, "{name}")
            outcomes["refused"] += 1
            return
        found = {CONTENTS.index(item.path.read_bytes()): (item.split, item.label) for item in dataset.examples}
        assert (found, len(dataset.examples), dataset.unreadable) == (dict(enumerate(PHOTOS)), len(PHOTOS), [])
        outcomes["read"] += 1

    check()
    assert outcomes["read"] > 9 * outcomes["refused"]

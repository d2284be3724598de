import csv
import io

import openpyxl
import pytest
from helpers import put, write
from hypothesis import given
from hypothesis import strategies as st

from shipsight.core.errors import ShipsightError
from shipsight.data.sources import read_sources
from shipsight.data.tables import read_table

LABELS = ["NA", "F/A-18", "10"]
CLEAN = "path,label\np/0.jpg,NA\np/1.jpg,F/A-18\np/2.jpg,10\n"


@pytest.fixture
def folder(tmp_path):
    for number in range(3):
        put(tmp_path / f"p/{number}.jpg")
    return tmp_path


def rows(dataset):
    return [(example.path.name, example.label) for example in dataset.examples]


def labelled(labels):
    return [(f"{number}.jpg", label) for number, label in enumerate(labels)]


VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,\n"),
    "title": "Harbour survey, May\n\n" + CLEAN,
    "no header": CLEAN.partition("\n")[2],
    "image,category": CLEAN.replace("path,label", "image,category"),
    "filename,class": CLEAN.replace("path,label", " Filename , Class"),
    "another language": CLEAN.replace("path,label", "Bild,Schiffstyp"),
    "backslashes": CLEAN.replace("p/", ".\\p\\"),
    "extra columns": "id;note;class;file\n1;a, b;NA;p/0.jpg\n2;;F/A-18;p/1.jpg\n3;c;10;p/2.jpg\n",
    "joined files": CLEAN.replace("p/1", "path,label\np/1"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_tables_as_people_save_them_read_like_the_clean_one(folder, variant):
    dataset = read_sources(write(folder / "t.csv", VARIANTS[variant]))
    assert rows(dataset) == labelled(LABELS)
    assert not dataset.unreadable


def test_a_workbook_with_a_title_a_cover_sheet_and_numbers(folder):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("labels")
    for row in [["Survey"], [], ["image", "label"], ["p/0.jpg", "NA"], ["p/1.jpg", "F/A-18"], ["p/2.jpg", 10]]:
        sheet.append(row)
    book.save(folder / "t.xlsx")
    assert rows(read_sources(folder / "t.xlsx")) == labelled(LABELS)


def test_split_and_group_columns(folder):
    table = write(folder / "t.csv", "path,label,split,group\np/0.jpg,a,Valid,7\np/1.jpg,a,,\np/2.jpg,b,TEST,7\n")
    found = [(example.split, example.group) for example in read_sources(table).examples]
    assert found == [("val", "7"), ("train", None), ("test", "7")]


def test_box_columns_make_each_box_an_example(folder):
    table = write(folder / "t.csv", "filename,class,xmin,ymin,xmax,ymax\np/0.jpg,a,1,2,30,40\np/0.jpg,b,50,2,90,40\n")
    assert [example.box for example in read_sources(table).examples] == [(1, 2, 30, 40), (50, 2, 90, 40)]


def test_bare_names_need_the_images_folder(folder):
    table = write(folder / "t.csv", CLEAN.replace("p/", ""))
    with pytest.raises(ShipsightError, match="--images DIR"):
        read_sources(table)
    assert rows(read_sources(table, images=folder / "p")) == labelled(LABELS)


def test_a_few_missing_files_and_labels_are_reported(folder):
    dataset = read_sources(write(folder / "t.csv", CLEAN + "p/9.jpg,tug\np/0.jpg,\n"))
    assert [item.path for item in dataset.unreadable] == ["p/9.jpg"]
    assert "left out 1 row with no label" in dataset.notes[1]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"p/0.jpg,tug,red\n", "which column"),
        ("t.csv", b"path,label,label\np/0.jpg,a,b\n", "two columns"),
        ("t.csv", b"path,label,split\np/0.jpg,a,tset\n", "row 2: the split 'tset'"),
        ("t.csv", b"path,label\np/0.jpg,tug, small\n", "more cells than headings"),
        ("t.csv", b'path,label\np/0.jpg,"tug\np/1.jpg,ferry\n', "unmatched quote"),
        ("t.csv", "p/0.jpg,Pétrolier".encode("cp1252"), "not UTF-8"),
        ("t.csv", b"", "no column of image"),
        ("t.xlsx", b"path,label", "not a readable .xlsx"),
    ],
)
def test_ambiguous_tables_are_refused_with_the_cause(folder, name, content, cause):
    (folder / name).write_bytes(content)
    with pytest.raises(ShipsightError, match=cause):
        read_sources(folder / name)


@given(
    labels=st.lists(st.text("ab,;\t\"' é货=1", min_size=1).map(str.strip).filter(bool), min_size=3, max_size=3),
    delimiter=st.sampled_from(",;\t"),
    order=st.permutations(range(3)),
)
def test_any_labels_survive_any_delimiter_and_column_order(folder, labels, delimiter, order):
    text = io.StringIO()
    table = [["path", "label", "note"], *([f"p/{number}.jpg", label, "x"] for number, label in enumerate(labels))]
    csv.writer(text, delimiter=delimiter).writerows([row[column] for column in order] for row in table)
    assert rows(read_table(write(folder / "t.csv", text.getvalue()))) == labelled(labels)


@given(st.lists(st.sampled_from(["p/0.jpg", "path", "label", "split", "xmin", "tug", ",", ";", '"', "\n", "\0"])))
def test_scrambled_tables_are_read_or_refused(folder, pieces):
    try:
        dataset = read_table(write(folder / "t.csv", "".join(pieces)))
    except ShipsightError:
        return
    assert all(example.path.is_file() and example.label for example in dataset.examples)

import csv
import io

import openpyxl
import pytest
from helpers import put, write
from hypothesis import given
from hypothesis import strategies as st

from shipsight.core.errors import ShipsightError
from shipsight.data.readers.photo_finder import PhotoFinder
from shipsight.data.readers.tables import read_table
from shipsight.data.sources import read_sources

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
    "a note under the header": CLEAN.replace("label\n", "label\nfile name,ship type\n"),
    "no suffixes": CLEAN.replace(".jpg", ""),
    "first without a suffix": CLEAN.partition("\n")[2].replace("0.jpg", "0"),
    "another machine": CLEAN.replace("p/", "C:\\Users\\a\\P\\"),
    "uploaded": CLEAN.replace("label", "choice").replace("p/", "/data/upload/7/0a1b2c3d-"),
    "one-hot": "filename,NA,F/A-18,10,Unlabeled\np/0.jpg,1,0,0,0\np/1.jpg,0,1,0,0\np/2.jpg,0,0,1,0\n",
    "checked answers": CLEAN.replace("\n", ",0.9,false,1,2,30,40\n").replace(
        "0.9,false,1,2,30,40", "confidence,unknown,x0,y0,x1,y1", 1
    ),
    "joined files": CLEAN.replace("p/1", "path,label\np/1"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_tables_as_people_save_them_read_like_the_clean_one(folder, variant):
    dataset = read_sources(write(folder / "t.csv", VARIANTS[variant]))
    assert rows(dataset) == labelled(LABELS)
    assert not dataset.unreadable
    assert not dataset.images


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


def test_bare_names_are_found_below_the_table_or_need_the_images_folder(folder):
    assert rows(read_sources(write(folder / "t.csv", CLEAN.replace("p/", "")))) == labelled(LABELS)
    table = write(folder / "apart/t.csv", CLEAN.replace("p/", ""))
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
        ("t.csv", "p/0.jpg,航空母舰\np/1.jpg,货船".encode("gbk"), "save it as UTF-8"),
        ("t.csv", b"path,label,x,y,w,h\np/0.jpg,a,9,9,20,20\n", "headings xmin"),
        ("t.csv", b"path;label;x1;y1;x2;y2\np/0.jpg;a;9;9;1,020;20\n", "decimal or thousands"),
        ("t.csv", b"path,label,usage\np/0.jpg,a,train\np/1.jpg,a,test\np/2.jpg,a,tset\n", "row 4: the split"),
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
    assert rows(read_table(write(folder / "t.csv", text.getvalue()), PhotoFinder(folder))) == labelled(labels)


@given(st.lists(st.sampled_from(["p/0.jpg", "path", "label", "split", "xmin", "tug", ",", ";", '"', "\n", "\0"])))
def test_scrambled_tables_are_read_or_refused(folder, pieces):
    try:
        dataset = read_sources(write(folder / "t.csv", "".join(pieces)))
    except ShipsightError:
        return
    assert all(example.path.is_file() and example.label for example in dataset.examples)


@pytest.mark.parametrize(("codec", "name"), [("cp1252", "Windows-1252"), ("utf-16", "UTF-16")])
def test_excels_encodings_are_read_and_named(folder, codec, name):
    labels = ["Pétrolier", "Bøye", "Fähre"]
    (folder / "t.csv").write_bytes("".join(f"p/{at}.jpg;{label}\r\n" for at, label in enumerate(labels)).encode(codec))
    dataset = read_sources(folder / "t.csv")
    assert rows(dataset) == labelled(labels)
    assert f"read as {name}" in dataset.notes[0]


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("x1;y1;x2;y2", "12;8;60;40"),
        ("x0;y0;x1;y1", "12;8;60;40"),
        ("xmin;ymin;xmax;ymax", "12,0;8;60,0;40"),
        ("xmin;ymin;xmax;ymax", "0,1;0,1;0,5;0,5"),
        ("width;height;xmin;ymin;xmax;ymax", "240;160;24;16;120;80"),
        ("bbox_x;bbox_y;bbox_width;bbox_height", "12;8;48;32"),
        ("x_center;y_center;w;h", "36;24;48;32"),
    ],
)
def test_each_way_of_giving_a_box(folder, headings, cells):
    (example,) = read_sources(write(folder / "t.csv", f"file;class;{headings}\np/0.jpg;tug;{cells}")).examples
    assert example.box == pytest.approx((12, 8, 60, 40))


def test_a_row_that_lacks_a_corner_is_reported_and_is_no_whole_photo(folder):
    dataset = read_sources(write(folder / "t.csv", "file,class,x1,y1,x2,y2\np/0.jpg,a,,2,30,40\np/1.jpg,a,1,2,30,40"))
    assert rows(dataset) == [("1.jpg", "a")]
    assert "row 2" in dataset.unreadable[0].error


@pytest.mark.parametrize(
    ("heading", "cells"),
    [("usage", "Training PublicTest Training"), ("is_test", "0 1 0"), ("is_training_image", "true false true")],
)
def test_a_split_is_known_under_any_heading(folder, heading, cells):
    lines = (f"p/{at}.jpg,tug,{cell}" for at, cell in enumerate(cells.split()))
    dataset = read_sources(write(folder / "t.csv", "\n".join([f"path,label,{heading}", *lines])))
    assert [example.split for example in dataset.examples] == ["train", "test", "train"]


def test_a_lost_photo_is_not_replaced_by_its_namesake(folder):
    put(folder / "q/9.jpg")
    dataset = read_sources(write(folder / "t.csv", CLEAN + "p/9.jpg,tug\ngone/1.jpg,tug\n"))
    assert (rows(dataset), len(dataset.unreadable)) == (labelled(LABELS), 2)

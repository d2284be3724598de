import csv
import io
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import put, rows_of, write
from hypothesis import given
from hypothesis import strategies as st

from shipsight import ShipsightError
from shipsight.data.sheets import PROPOSAL_COLUMNS, csv_bytes
from shipsight.data.sources import read_sources
from shipsight.labelling.table import Change, Proposal, ProposalTable


def proposal(path, worth=0.5):
    return Proposal(path=str(path), proposed="tug", confidence=0.5, unknown=False, worth=worth)


@given(st.text(st.sampled_from("=+-@'\",; a船\n"), min_size=1).map(str.strip).filter(bool))
def test_a_confirmed_label_reaches_train_exactly_and_never_as_a_formula(tmp_path_factory, label):
    folder = tmp_path_factory.mktemp("labels")
    table = ProposalTable(folder / "labels.csv")
    table.merge([proposal(put(folder / name)) for name in ("=a.jpg", "b.jpg")])
    table.confirm([Change("=a.jpg", label)])
    assert not any(cell.startswith(tuple("=+-@")) for row in rows_of(table.path) for cell in row.values())
    assert [(item.path.name, item.label) for item in read_sources(folder).examples] == [("=a.jpg", label)]


def test_edits_made_in_a_spreadsheet_survive(tmp_path):
    head = "\ufeffpath;note;Label;group;proposed;confidence;worth\r\na.jpg;=1+1;ferry;;tug;"
    table = ProposalTable(write(tmp_path / "t.csv", head + "0,5;0,7"))
    table.append([proposal(tmp_path / "b.jpg")])
    table.merge([proposal(tmp_path / "a.jpg", 0.1)])
    assert table.path.read_bytes().decode() == head + "0,5;0,1\r\nb.jpg;;;;tug;0,5;0,5\r\n"


@given(
    st.sampled_from(",;\t"),
    st.sampled_from(["", "\ufeff"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.permutations([*PROPOSAL_COLUMNS, "mine"]),
    st.lists(st.text("=-'\",;\t\n a船"), min_size=3, max_size=3),
)
def test_a_label_changes_its_own_cell_and_nothing_else(tmp_path_factory, separator, bom, end, quoting, header, notes):
    text = io.StringIO(newline="")
    writer = csv.DictWriter(text, header, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writeheader()
    writer.writerows({"path": f"{at}.jpg", "label": f"old{at}", "mine": f"x{note}"} for at, note in enumerate(notes))
    path = write(tmp_path_factory.mktemp("labels") / "t.csv", bom + text.getvalue())
    path.chmod(0o640)
    mode = path.stat().st_mode
    ProposalTable(path).confirm([Change("1.jpg", "tug", "old1")])
    assert (path.read_bytes().decode(), path.stat().st_mode) == (bom + re.sub('"?old1"?', "tug", text.getvalue()), mode)


def test_a_label_that_somebody_else_gave_is_neither_replaced_nor_erased(tmp_path):
    table = ProposalTable(tmp_path / "t.csv")
    table.append([proposal(tmp_path / "a.jpg")])
    table.confirm([Change("a.jpg", "ferry")])
    for label, previous in [("tug", ""), ("", "tug")]:
        with pytest.raises(ShipsightError, match="was labelled 'ferry' somewhere else"):
            table.confirm([Change("a.jpg", label, previous)])
    assert rows_of(table.path)[0]["label"] == "ferry"


def test_writers_at_once_lose_nothing(tmp_path):
    def add_and_confirm(number):
        table = ProposalTable(tmp_path / "t.csv")
        table.append([proposal(tmp_path / f"{number}.jpg")])
        table.confirm([Change(f"{number}.jpg", str(number))])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_and_confirm, range(12)))
    assert sorted(int(row["label"]) for row in rows_of(tmp_path / "t.csv")) == list(range(12))


def test_somebody_elses_table_is_refused(tmp_path):
    (tmp_path / "t.csv").write_bytes(csv_bytes([["path", "label"], ["a.jpg", "tug"]]))
    with pytest.raises(ShipsightError, match="won't be changed"):
        ProposalTable(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("first", "codec", "label", "then"),
    [
        ("Bøye", "cp1252", "Fähre", "cp1252"),
        ("Bøye", "cp1252", "货船", "utf-8-sig"),
        ("Bøye", "utf-16", "货船", "utf-16"),
        ("buoy", "ascii", "Fähre", "utf-8-sig"),
    ],
)
def test_a_table_keeps_its_encoding_while_excel_can_read_it_in_that(tmp_path, first, codec, label, then):
    text = ";".join(PROPOSAL_COLUMNS) + "\r\na.jpg;{}\r\nb.jpg;{}\r\n"
    (tmp_path / "t.csv").write_bytes(text.format(first, "").encode(codec))
    ProposalTable(tmp_path / "t.csv").confirm([Change("b.jpg", label)])
    assert (tmp_path / "t.csv").read_bytes() == text.format(first, label).encode(then)

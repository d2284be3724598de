from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import put, rows_of, write
from hypothesis import given
from hypothesis import strategies as st

from shipsight import ShipsightError
from shipsight.core.results import Proposal
from shipsight.core.sheets import csv_bytes
from shipsight.data.proposals import ProposalTable
from shipsight.data.sources import read_sources


def proposal(path, worth=0.5):
    return Proposal(path=str(path), proposed="tug", confidence=0.5, unknown=False, worth=worth)


@given(st.text(st.sampled_from("=+-@'\",; a船\n"), min_size=1).map(str.strip).filter(bool))
def test_a_confirmed_label_reaches_train_exactly_and_never_as_a_formula(tmp_path_factory, label):
    folder = tmp_path_factory.mktemp("labels")
    table = ProposalTable(folder / "labels.csv")
    table.merge([proposal(put(folder / name)) for name in ("=a.jpg", "b.jpg")])
    table.confirm("=a.jpg", label)
    assert not any(cell.startswith(tuple("=+-@")) for row in rows_of(table.path) for cell in row.values())
    assert [(item.path.name, item.label) for item in read_sources(folder).examples] == [("=a.jpg", label)]


def test_edits_made_in_a_spreadsheet_survive(tmp_path):
    text = "\ufeffpath;note;Label;group;proposed;confidence;worth\r\na.jpg;mine;ferry;;tug;0,5;0,7"
    table = ProposalTable(write(tmp_path / "t.csv", text))
    table.append(proposal(tmp_path / "b.jpg"))
    table.merge([proposal(tmp_path / "a.jpg", 0.1)])
    assert [(row["path"], row["note"], row["label"]) for row in rows_of(table.path)] == [
        ("b.jpg", "", ""),
        ("a.jpg", "mine", "ferry"),
    ]


def test_writers_at_once_lose_nothing(tmp_path):
    def add_and_confirm(number):
        table = ProposalTable(tmp_path / "t.csv")
        table.append(proposal(tmp_path / f"{number}.jpg"))
        table.confirm(f"{number}.jpg", str(number))

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add_and_confirm, range(12)))
    assert sorted(int(row["label"]) for row in rows_of(tmp_path / "t.csv")) == list(range(12))


def test_somebody_elses_table_is_refused(tmp_path):
    (tmp_path / "t.csv").write_bytes(csv_bytes([["path", "label"], ["a.jpg", "tug"]]))
    with pytest.raises(ShipsightError, match="won't be changed"):
        ProposalTable(tmp_path / "t.csv")

import json
import os
import subprocess
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from helpers import LINE, film, harbour, passing, put, rows_of, without_torch
from PIL import ExifTags, Image

import shipsight
from shipsight.video import retention


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return film(tmp_path_factory.mktemp("video") / "harbour.mp4", passing(3), rate=2)


def totals(table):
    return {tuple(row.values())[:3]: int(row["vessels"]) for row in rows_of(table)}


def directions(folder):
    return Counter(row["direction"] for row in rows_of(folder / "counts.csv") for _ in range(int(row["vessels"])))


def test_events_are_json_lines_and_counts_are_by_hour_and_day(run, onnx_path, detector_path, video, tmp_path, browser):
    flags = "--events", "--line", "<b>gate=0.75,0,0.75,1", "--line", "berth=0.2,0,0.2,1", "--start", "2027-01-31T23:59"
    done = run("watch", onnx_path, video, "--out", tmp_path, "--detector", detector_path, *flags)
    events = list(map(json.loads, done.out.splitlines()))
    first = [event for event in events if event["track"] == 2 and event["event"] != "renamed"]
    assert [event["event"] for event in first] == ["appeared", "crossed", "left"]
    assert first[0]["seconds"] - 5 <= 2
    assert datetime.fromisoformat(first[0]["time"]).timestamp() - datetime(2027, 1, 31, 23, 59).timestamp() == 6
    assert first[1]["box"][0] > 0.75 * 480 > first[0]["box"][0]
    assert (first[2]["direction"], first[2]["path"][0][0]) == ("right", 5)
    assert len({event["id"] for event in events}) == len(events)
    assert totals(tmp_path / "counts.csv") == {
        ("2027-01-31 23:00", "<b>gate", "right"): 1,
        ("2027-02-01 00:00", "<b>gate", "right"): 2,
    }
    assert [day for day, *_ in totals(tmp_path / "counts-by-day.csv")] == ["2027-01-31", "2027-02-01"]
    assert Counter(row["moved"] for row in rows_of(tmp_path / "tracks.csv")) == {"true": 3, "false": 1}
    browser.open(tmp_path / "counts.html")
    assert "<b>gate" in browser.text()
    assert browser.fits()


def test_a_recording_that_is_watched_again_is_not_counted_twice(watch, video, tmp_path):
    first, second = ([event.id for event in watch(video, events=True, lines=[LINE])] for _ in range(2))
    assert first == second
    assert directions(tmp_path / "out") == {"right": 3}


def test_counts_go_on_after_a_kill(onnx_path, detector_path, video, tmp_path):
    flags = "--out", tmp_path, "--detector", detector_path, "--events", "--line", "0.75,0,0.75,1"
    command = without_torch("watch", onnx_path, video, *flags)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        next(line for line in process.stdout if b'"crossed"' in line)
        process.kill()
    rest = list(map(json.loads, subprocess.run(command, capture_output=True, check=True).stdout.splitlines()))
    assert sum(event["event"] == "crossed" for event in rest) == 2
    assert directions(tmp_path) == {"right": 3}
    assert sorted(row["track"] for row in rows_of(tmp_path / "tracks.csv")) == ["1", "2", "3", "4"]


def test_an_alert_is_raised_once_for_each_track(watch, video):
    (label,) = {item.counted_as for item in watch(video, "first", events=True) if item.event == "left"}
    wanted = "unfamiliar" if label == "unknown" else label.upper()
    alerts = [item.track for item in watch(video, events=True, alert=wanted) if item.alert]
    assert alerts == [1, 2, 3, 4]
    with pytest.raises(shipsight.ShipsightError, match="can't alert for 'yacht'"):
        next(watch(video, alert="yacht"))


def test_a_poor_view_raises_no_alert(watch, tmp_path):
    video = film(tmp_path / "far.mp4", [harbour(0.2).resize((96, 54))] * 30, rate=2)
    events = list(watch(video, events=True, alert=["unfamiliar", "tug", "buoy", "frigate"]))
    assert {(event.unknown_reason, event.alert) for event in events} == {("too_small", None)}


def test_a_file_has_the_time_in_its_name(watch, video, tmp_path):
    (named := tmp_path / "gate_20270131_143000.mp4").write_bytes(video.read_bytes())
    event, *_ = watch(named, events=True, seconds=2)
    assert datetime.fromisoformat(event.time) == datetime(2027, 1, 31, 14, 30, 1).astimezone(UTC)


@pytest.mark.parametrize("timed_by", ["name", "folders", "exif", "saving"])
def test_stills_are_watched_in_order_of_time_and_only_once(watch, tmp_path, timed_by):
    def leave(scenes, first):
        for at, scene in enumerate(scenes, first):
            when, exif = datetime(2027, 1, 31, 9, 59, 50) + timedelta(seconds=at), Image.Exif()
            names = {"name": f"cam_{when:%Y%m%d_%H%M%S}", "folders": f"{when:%Y-%m-%d/%H/%M.%S}"}
            if timed_by == "exif":
                exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{when:%Y:%m:%d %H:%M:%S}"
            path = put(tmp_path / "stills" / f"{names.get(timed_by, 999 - at)}.jpg", scene, exif=exif)
            if timed_by == "saving":
                os.utime(path, (when.timestamp(),) * 2)

    for run in range(2):
        leave(passing(1)[:34], 3600 * run)
        events = list(watch(tmp_path / "stills", events=True, lines={"gate": LINE}))
        assert sum(event.event == "crossed" for event in events) == 1
    assert totals(tmp_path / "out/counts.csv") == {(f"2027-01-31 {hour}:00", "gate", "right"): 1 for hour in (10, 11)}


def test_stills_with_no_times_need_their_spacing(watch, tmp_path):
    for at, scene in enumerate(passing(1)[:34]):
        os.utime(put(tmp_path / f"stills/{at}.png", scene), (1.8e9, 1.8e9))
    with pytest.raises(shipsight.ShipsightError, match="--every"):
        next(watch(tmp_path / "stills"))
    assert [item.direction for item in watch(tmp_path / "stills", every=1)] == [None, "right"]


def test_old_video_and_crops_go_first_and_a_labelled_crop_never(watch, video, tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "MOST_CROPS", 4)
    out = tmp_path / "out"
    list(watch(video, seconds=2))
    table = out / "crops/labels.csv"
    table.write_text(table.read_text().replace(".jpg,", ".jpg,tug"))
    list(watch(film(tmp_path / "long.mp4", passing(8), rate=2), keep_gb=0.001))
    videos, crops = retention.videos_in(out), retention.crops_in(out)
    assert sum(path.stat().st_size for path in [*videos.values(), *crops.values()]) <= 1e6
    assert list(videos) == list(range(min(videos), max(videos) + 1))
    assert min(videos) > 2
    assert {1, 10} <= crops.keys()
    assert len(crops) <= 5
    assert {row["path"] for row in rows_of(table)} == {path.name for path in crops.values()}

import errno
import shutil
import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
from fastapi.testclient import TestClient
from helpers import QUICK, as_flags, film, harbour, rows_of, until, without_torch, write
from PIL import Image
from shipsight.video.tracks import Track, Tracks

import shipsight
from shipsight.data.sources import read_sources
from shipsight.data.video import source
from shipsight.detection.detector import Detections
from shipsight.detection.general import GeneralDetector
from shipsight.inference.classification import Classification
from shipsight.labelling.table import ProposalTable
from shipsight.video.annotate import AnnotatedVideo


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """A moored boat on the left, and one that crosses the right, hidden for a second, and is gone after five."""
    scenes = [harbour(0.2, *[0.6 + step / 200] * (step < 20 or 30 <= step < 50)) for step in range(130)]
    return film(tmp_path_factory.mktemp("video") / "harbour.mp4", scenes)


@pytest.fixture
def watch(onnx_path, detector_path, tmp_path):
    model = shipsight.load(onnx_path)
    return lambda video, **options: shipsight.watch(model, video, tmp_path / "out", detector=detector_path, **options)


def test_each_vessel_is_counted_once_without_torch(onnx_path, detector_path, video, tmp_path):
    subprocess.run(without_torch("watch", onnx_path, video, "--out", tmp_path, "--detector", detector_path), check=True)
    tracks = rows_of(tmp_path / "tracks.csv")
    assert [(float(row["first_seen"]), float(row["last_seen"])) for row in tracks] == [(0, 4.5), (0, 12.9)]
    assert all(int(row["looks"]) > 1 and (tmp_path / row["crop"]).is_file() for row in tracks)
    labels = rows_of(tmp_path / "crops/labels.csv")
    assert ({row["label"] for row in labels}, len({row["group"] for row in labels})) == ({""}, 2)
    frames = list(av.open(tmp_path / "annotated.mp4").decode(video=0))
    assert (len(frames), frames[-1].time) == (130, pytest.approx(12.9))
    drawn = np.abs(frames[72].to_ndarray(format="rgb24").astype(int) - harbour(0.2)).max(2) > 90
    assert drawn[:, :240].sum() > 300 > 10 * drawn[:, 240:].sum()


def test_a_region_leaves_the_rest_out_and_a_second_run_adds_to_the_first(watch, video, tmp_path):
    assert [(item.track, item.last_seen) for item in watch(video, region=(0.5, 0.3, 1, 1), seconds=3.4)] == [(1, 3.5)]
    first = (tmp_path / "out/crops/track-00001.jpg").read_bytes()
    assert min(item.track for item in watch(video, seconds=1.4)) > 1
    assert (tmp_path / "out/crops/track-00001.jpg").read_bytes() == first
    assert (tmp_path / "out/annotated-2.mp4").exists()


def test_a_moored_boat_hidden_for_a_minute_is_the_same_boat():
    tracks, preview = Tracks(2, 1, GeneralDetector.tracking), np.asarray(harbour())
    boat = Detections(np.array([[0.2, 0.5, 0.4, 0.7]]), np.array([0.99]))
    seen = set()
    for now in [0, 0.5, 1, *range(2, 62, 3), 63, 63.5, 900, 900.5]:
        found = boat if not 1 < now < 63 else Detections(np.empty((0, 4)), np.empty(0))
        seen |= {id(track) for track, _ in tracks.update(now, found, preview)}
        assert not tracks.take_finished()
    assert len(seen) == 1


def test_looks_are_pooled_by_their_size_without_growing_certain():
    track = Track(0, np.zeros(4))
    for side, shares in [(0.1, [0.1, 0.9]), (0.3, [0.8, 0.2]), (0.3, [0.8, 0.2])]:
        track.box = np.array([0.5, 0.5, 0.5 + side, 0.5 + side])
        track.add_look(np.array(side), Classification(np.array(shares), side))
    odds = (1 / 9) ** (1 / 7) * 4 ** (6 / 7)
    assert track.pooled().probabilities[0] == pytest.approx(odds / (1 + odds))
    assert (track.pooled().unknown_score, track.crop) == pytest.approx((0.19 / 0.7, 0.3))


def test_a_vessel_that_came_close_is_not_held_to_how_it_looked_as_a_speck():
    track = Track(0, np.zeros(4), box=np.array([0.5, 0.5, 0.6, 0.6]))
    track.add_look(np.zeros(1), Classification(np.array([0.1, 0.9]), 100, None, "too_small"))
    assert track.pooled().reason == "too_small"
    track.add_look(np.zeros(1), Classification(np.array([0.8, 0.2]), 0.5))
    assert (track.pooled().probabilities[0], track.pooled().unknown_score) == pytest.approx((0.8, 0.5))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_watching_goes_on_when_a_spreadsheet_saves_the_labels(watch, video, tmp_path, encoding):
    tracks, table = watch(video), tmp_path / "out/crops/labels.csv"
    next(tracks)
    saved = table.read_text().replace(".jpg,", ".jpg,tug").replace(",", ";").replace("\n", "\r\n").encode(encoding)
    table.write_bytes(saved)
    assert len(list(tracks)) + 1 == len(rows_of(tmp_path / "out/tracks.csv")) == 2
    assert table.read_bytes().startswith(saved)
    if encoding == "utf-16-le":  # With no mark, it can't be read.
        assert "serve --review" in (tmp_path / "out/watch.log").read_text()
    else:
        assert [row["label"] for row in ProposalTable(table).rows()] == ["tug", ""]


def test_a_table_of_tracks_without_the_reason_gains_that_column(watch, video, tmp_path):
    list(watch(video, seconds=2))
    table = tmp_path / "out/tracks.csv"
    write(table, "".join(line.rpartition(",")[0] + "\n" for line in table.read_text().splitlines()))
    before = rows_of(table)
    list(watch(video, seconds=2))
    assert rows_of(table)[:2] == [row | {"unknown_reason": None} for row in before]
    assert len(rows_of(table)) == 4


def test_a_title_in_any_encoding_is_no_obstacle(tmp_path):
    video = film(tmp_path / "a.mp4", [harbour(0.2)] * 2)
    video.write_bytes(video.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert list(source.Source(str(video), print, threading.Event()).segments(1))


def test_tracks_survive_a_full_disk(watch, video, tmp_path, monkeypatch):
    def add(self, previews, marks):
        if previews[-1][0] > 11:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(AnnotatedVideo, "add", add)
    with pytest.raises(OSError, match="No space"):
        list(watch(video))
    assert len(rows_of(tmp_path / "out/tracks.csv")) == 2


def test_finished_tracks_and_the_video_survive_a_kill(onnx_path, detector_path, tmp_path):
    video = film(tmp_path / "long.mp4", [harbour(0.6 + step / 100) for step in range(20)] + [harbour()] * 1500)
    command = without_torch("watch", onnx_path, video, "--out", tmp_path / "out", "--detector", detector_path)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"Track 1")
        process.kill()
    (track,) = rows_of(tmp_path / "out/tracks.csv")
    Image.open(tmp_path / "out" / track["crop"]).load()
    assert next(av.open(tmp_path / "out/annotated.mp4").decode(video=0)).width == 480


def test_a_phone_video_is_turned_upright(tmp_path):
    video = film(tmp_path / "a.mp4", [harbour(0.2).transpose(Image.Transpose.ROTATE_90)] * 2, rotation=-90)
    first, *_ = source.Source(str(video), print, threading.Event()).segments(1)
    assert np.abs(first.pixels.astype(int) - harbour(0.2)).mean() < 4


def test_half_a_video_is_watched_as_far_as_it_goes(watch, tmp_path):
    whole = film(tmp_path / "a.ts", [harbour(0.1 + step / 200) for step in range(60)]).read_bytes()
    (tmp_path / "half.ts").write_bytes(whole[: len(whole) // 2 + 7])
    (track,) = watch(tmp_path / "half.ts")
    assert 2 < track.last_seen < 4


@pytest.fixture
def camera(tmp_path):
    """Streams a moored boat over HTTP. Its first connection drops, and its second freezes."""
    content = film(tmp_path / "live.ts", [harbour(0.2)] * 20).read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as pool:
        server.settimeout(30)

        def stream():
            for pause in (0, 2.5, 0):
                with server.accept()[0] as client:
                    client.recv(9999)
                    client.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: video/mp2t\r\n\r\n")
                    for part in np.array_split(np.frombuffer(content, np.uint8), 20):
                        client.sendall(part)
                        time.sleep(0.05)
                    time.sleep(pause)

        pool.submit(stream)
        yield f"http://admin:hunter2@127.0.0.1:{server.getsockname()[1]}/live?key=hunter2"


def test_a_stream_that_drops_or_freezes_is_rejoined_and_its_password_never_shown(
    watch, camera, tmp_path, monkeypatch, capfd
):
    monkeypatch.setattr(source, "FROZEN_SECONDS", 1.5)
    monkeypatch.delenv("http_proxy", raising=False)
    stop, log = threading.Event(), tmp_path / "out/watch.log"
    with ThreadPoolExecutor(1) as pool:
        tracks = pool.submit(list, watch(camera, stop=stop, rate=4, progress=True))
        try:
            until(lambda: tracks.done() or (log.exists() and log.read_text().count("after a gap of") == 2))
        finally:
            stop.set()
    assert len(tracks.result()) == 1
    written = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert b"hunter2" not in written + "".join(capfd.readouterr()).encode()


def test_refusals(run, onnx_path, video, tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unused.getsockname()[1]}"
        for arguments, cause in [
            ([tmp_path / "gone.mp4"], "no such video"),
            ([write(tmp_path / "page.mp4", "<html>")], "can't open"),
            ([f"rtsp://me:hunter2@{closed}/a"], f"can't open rtsp://{closed}:"),
            ([video, "--region", "0,0,900,400"], "fractions"),
            ([video, "--region", "left"], "four fractions"),
            ([video, "--rate", 0], "detections a second"),
        ]:
            done = run("watch", onnx_path, *arguments, "--out", tmp_path / "out")
            assert done.refused(cause)
            assert "hunter2" not in done.err
    assert not (tmp_path / "out").exists()


def test_the_whole_loop(run, model, model_path, drawings, detector_path, video, tmp_path):
    assert run("watch", model_path, video, "--out", tmp_path / "seen", "--detector", detector_path).status == 0
    crops = tmp_path / "seen/crops"
    assert run("train", drawings, crops, "--out", tmp_path / "new").refused("no label")

    client = TestClient(shipsight.make_app(model, review=crops), "http://localhost")
    for item in client.get("/review").json()["waiting"]:
        client.put(f"/review/{item['id']}", json={"label": "launch"})
    assert len({example.group for example in read_sources(crops).examples}) == 2

    assert run("train", drawings, crops, "--out", tmp_path / "new", *as_flags(QUICK)).status == 0
    against = run("evaluate", tmp_path / "new", drawings, "--against", model_path, "--json").json["against"]
    assert (against["only_new"], against["verdict"]) == (["launch"], "no clear difference")
    assert run("export", tmp_path / "new", "--out", tmp_path / "new.onnx").status == 0
    assert [item.label for item in shipsight.load(tmp_path / "new.onnx").predict(crops)] == ["launch"] * 2


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://me:p@ss@camera.test:554/main", "rtsp://camera.test:554"),
        ("rtsp://me:p/s?s@camera.test/main", "rtsp://..."),
        ("rtsp://camera.test/user=me&password=p@ss", "rtsp://..."),
        ("http://[::1]:80/video?password=pass", "http://[::1]:80"),
    ],
)
def test_no_part_of_a_password_is_in_a_streams_name(address, shown):
    assert source.without_secrets(address) == shown


def tracks_from(lefts, step=0.5):
    """Follows one box, whose left edge is None while it is not detected."""
    tracks, preview, finished = Tracks(2, 1, GeneralDetector.tracking), np.asarray(harbour()), []
    for at, left in enumerate(lefts):
        boxes = np.array([] if left is None else [[left, 0.4, left + 0.1, 0.6]]).reshape(-1, 4)
        for track, _ in tracks.update(at * step, Detections(boxes, np.full(len(boxes), 0.99)), preview):
            track.add_look(preview, Classification(np.ones(1), 0))
        finished += tracks.take_finished()
    return [(track.first_seen, track.last_seen) for track in finished + tracks.take_finished(everything=True)]


def test_a_track_counts_from_three_detections_and_starts_at_the_first():
    assert tracks_from([None] * 4 + [0.3] * 3 + [None] * 20) == [(2, 3)]
    assert tracks_from([None] * 4 + [0.3] * 2 + [None] * 20) == []


def test_a_vessel_that_arrives_moors_and_is_hidden_is_one_track():
    assert tracks_from([None if 60 < at < 74 else min(0.5, at / 40) for at in range(90)]) == [(0, 44.5)]


@pytest.mark.parametrize("speed", [0, 0.04, 0.2])
def test_a_frame_every_ten_seconds_gives_tracks(speed):
    assert tracks_from([None, None, *(0.05 + speed * at for at in range(5)), None], step=10) == [(20, 60)]


def test_a_crops_name_is_not_reused_though_the_crops_and_tables_are_gone(watch, video, tmp_path):
    first = {item.crop for item in watch(video, seconds=2)}
    shutil.rmtree(tmp_path / "out/crops")
    (tmp_path / "out/tracks.csv").unlink()
    assert len(first | {item.crop for item in watch(video, seconds=2)}) == 4


@pytest.mark.skipif(not hasattr(signal, "SIGHUP"), reason="needs SIGHUP")
def test_a_closed_terminal_saves_the_open_tracks(onnx_path, detector_path, tmp_path):
    video = film(tmp_path / "long.mp4", [harbour(0.2, 0.6 + step / 100) for step in range(20)] + [harbour(0.2)] * 1500)
    command = without_torch("watch", onnx_path, video, "--out", tmp_path / "out", "--detector", detector_path)
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL)
    ) as process:
        process.stdout.readline()
        process.stdout.close()
        process.send_signal(signal.SIGHUP)
    _, moored = rows_of(tmp_path / "out/tracks.csv")
    assert 2 < float(moored["last_seen"]) < 150


def test_the_video_is_written_without_x264(watch, video, tmp_path, monkeypatch):
    monkeypatch.setattr(av, "codecs_available", av.codecs_available - {"libx264", "libopenh264"})
    list(watch(video, seconds=2))
    with av.open(tmp_path / "out/annotated.mp4") as written:
        assert (written.streams.video[0].codec_context.name, len(list(written.decode(video=0)))) == ("mpeg4", 21)

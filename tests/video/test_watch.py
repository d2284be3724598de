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
from helpers import QUICK, as_flags, film, harbour, passing, rows_of, until, without_torch, write
from PIL import Image

import shipsight
from shipsight.data.sources import read_sources
from shipsight.data.video import source
from shipsight.labelling.table import ProposalTable
from shipsight.video.annotate import AnnotatedVideo


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """A moored boat on the left, and one that crosses the right, hidden for a second, and is gone after five."""
    scenes = [harbour(0.2, *[0.6 + step / 200] * (step < 20 or 30 <= step < 50)) for step in range(130)]
    return film(tmp_path_factory.mktemp("video") / "harbour.mp4", scenes)


def test_each_vessel_is_counted_once_without_torch(onnx_path, detector_path, video, tmp_path):
    subprocess.run(without_torch("watch", onnx_path, video, "--out", tmp_path, "--detector", detector_path), check=True)
    tracks = rows_of(tmp_path / "tracks.csv")
    assert [(float(row["first_seen"]), float(row["last_seen"])) for row in tracks] == [(0, 12.9), (0, 4.5)]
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


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_watching_goes_on_when_a_spreadsheet_saves_the_labels(watch, tmp_path, encoding):
    video = film(tmp_path / "a.mp4", passing(1), rate=2)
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


def test_a_table_of_tracks_from_an_earlier_release_gains_the_new_columns(watch, video, tmp_path):
    list(watch(video, seconds=2))
    table = tmp_path / "out/tracks.csv"
    write(table, "".join(",".join(line.split(",")[:11]) + "\n" for line in table.read_text().splitlines()))
    (tmp_path / "out/.journal").unlink()
    before = rows_of(table)
    list(watch(video, seconds=2))
    added = dict.fromkeys(["unknown_reason", "moved", "direction", "waypoints"])
    assert rows_of(table)[:2] == [row | added for row in before]
    assert [row["moved"] for row in rows_of(table)[2:]] == ["false", "false"]


def test_a_title_in_any_encoding_is_no_obstacle(tmp_path):
    video = film(tmp_path / "a.mp4", [harbour(0.2)] * 2)
    video.write_bytes(video.read_bytes().replace(b"VideoHandler", b"Vid\xe9oHandler"))
    assert list(source.Source(str(video), threading.Event()).segments(1, print))


def test_tracks_survive_a_full_disk(watch, video, tmp_path, monkeypatch):
    def add(self, previews, marks):
        if previews[-1][0] > 11:
            raise OSError(errno.ENOSPC, "No space left on device")
        return 0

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
    first, *_ = source.Source(str(video), threading.Event()).segments(1, print)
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


def test_refusals(run, onnx_path, video, closed_port, tmp_path):
    closed = f"127.0.0.1:{closed_port}"
    for arguments, cause in [
        ([tmp_path / "gone.mp4"], "no such video"),
        ([write(tmp_path / "page.mp4", "<html>")], "can't open"),
        ([f"rtsp://me:hunter2@{closed}/a"], f"can't open rtsp://{closed}:"),
        ([video, "--region", "0,0,900,400"], "fractions"),
        ([video, "--region", "left"], "four fractions"),
        ([video, "--rate", 0], "detections a second"),
        ([video, "--line", "0,0,900,400"], "fractions of the frame"),
        ([video, "--line", "0.5,0.5,0.5,0.5"], "the same point"),
        ([video, "--start", "noon"], "date and time"),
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

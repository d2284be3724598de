"""Watches a day of video, sped up, and prints the memory and disk in use as the hours pass (Linux)."""

import argparse
import os
import tempfile
from fractions import Fraction
from pathlib import Path

import av
from measure import print_table

import shipsight
from shipsight.cli import keep_freed_memory

HOURS = 24


def write_day(clip, path, step):
    """The clip, again and again, at two of its frames a second. In the day, those are `step` seconds apart."""
    with av.open(clip) as source, av.open(path, "w") as day:
        every = round(source.streams.video[0].average_rate / 2)
        stream = day.add_stream("mjpeg", 2, {"qmax": "6"}, pix_fmt="yuvj420p")
        shape = source.streams.video[0].codec_context
        stream.codec_context.width, stream.codec_context.height = shape.width, shape.height
        frames = (frame for number, frame in enumerate(source.decode(video=0)) if number % every == 0)
        pictures = [bytes(packet) for frame in frames for packet in stream.encode(frame)]
        for number in range(round(HOURS * 3600 / step)):
            packet = av.Packet(pictures[number % len(pictures)])
            packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, 1000), True
            packet.pts = packet.dts = round(1000 * number * step)
            day.mux(packet)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("clip")
    parser.add_argument("--step", type=float, default=5, help="the seconds between frames")
    parser.add_argument("--detector")
    given, columns, events = parser.parse_args(), {}, 0
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        video, out = Path(scratch, "day.mkv"), Path(scratch, "seen")
        write_day(given.clip, video, given.step)
        options = {"lines": [(0.5, 0, 0.5, 1)], "keep_gb": 0.02, "detector": given.detector, "start": "2027-01-01"}
        for events, event in enumerate(
            shipsight.watch(shipsight.load(given.model), video, out, events=True, **options)
        ):
            if event.seconds >= 3600 * min(4 * len(columns) + 4, HOURS - 0.1) and 4 * len(columns) < HOURS:
                pages = int(Path("/proc/self/statm").read_text().split()[1])
                columns[f"Hour {round(event.seconds / 3600)}"] = {
                    "Events": f"{events:,}",
                    "Memory, MB": f"{pages * os.sysconf('SC_PAGE_SIZE') / 1e6:.0f}",
                    "Disk, MB": f"{sum(path.stat().st_size for path in out.rglob('*')) / 1e6:.0f}",
                }
    print_table(columns)

"""Counting's accuracy, speed and memory: python -m benchmarks.counting lines|speed|stream|folder

lines DATASET MODEL   counts at a line on a belt that is made from the dataset's test images
speed                 times the tracker, a zone and a line on 100 objects
stream, folder        the memory of `hdpm count` on a loopback stream, or on arriving files (Linux only)
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

import hdpm_core as hdpm
from benchmarks.belts import Belt
from benchmarks.common import say
from hdpm_core.base.workers import parallel_map
from hdpm_core.counting.plan import Line, Plan, Zone
from hdpm_core.counting.tally import Tally
from hdpm_core.ops.boxes import box_centres
from hdpm_core.ops.detections import Detections
from tests.counting.rtsp import RtspServer
from tests.counting.scenes import crowd, sliding_squares

RATE = 25  # frames a second
# The command with a model that costs nothing, so that an hour's frames pass in minutes.
_COMMAND = """
import sys
from hdpm_app.cli import opening, run
from tests.counting.scenes import SquareFinder
opening.open_model = lambda path: SquareFinder()
sys.exit(run(sys.argv[1:]))
"""


def lines(options: argparse.Namespace) -> None:
    model, belt = hdpm.load_model(options.model), Belt.of(hdpm.open_dataset(options.dataset), options.split)
    if options.keep and options.keep.exists():
        stills, frames = pickle.loads(options.keep.read_bytes())
    else:
        weak = hdpm.DetectOptions(model.lowest_score)
        stills, frames = (
            list(parallel_map(lambda image: model.predict(image, weak), images))
            for images in (belt.stills(), belt.frames())
        )
        if options.keep:
            options.keep.write_bytes(pickle.dumps((stills, frames)))
    sure = Detections.merge(stills).above(model.thresholds)
    middle = sure[abs(box_centres(sure.xyxy)[:, 0] / belt.size[0] - 0.5) < 0.25]
    expected, by_class = len(middle) / belt.STILLS, np.divide(list(middle.counts().values()), belt.STILLS)
    say(
        f"{belt.objects} cutouts, {len(frames)} frames. The model finds {expected:.1f} objects in the stills."
    )
    line = Line("line", ((belt.size[0] / 2, 0), (belt.size[0] / 2, belt.size[1])))
    for every in (1, 2, 3):
        tally = Tally(Plan(lines=(line,)), model.thresholds)
        for number in range(0, len(frames), every):
            tally.update(frames[number], number, number / RATE, belt.size)
        count = tally.count()
        ways = ", ".join(f"{count.crossings('line', way)} {way}" for way in line.directions)
        errors = np.abs(list(count.counts.values()) - by_class).sum() / expected
        say(
            f"--every {every}: {count.total} ({count.total / expected - 1:+.1%}); "
            f"the classes' errors sum to {errors:.1%}; crossings: {ways}"
        )


def speed(options: argparse.Namespace) -> None:
    size, frames = (1920, 1080), list(crowd(100, 1000))
    plan = Plan(
        zones=(Zone("zone", ((200, 100), (1700, 1000))),), lines=(Line("line", ((960, 0), (960, 1080))),)
    )
    tally = Tally(plan, dict.fromkeys(frames[0].class_names, 0.5))
    tally.update(frames[0], 0, 0.0, size)
    tally.update(frames[1], 1, 1 / RATE, size)  # which imports SciPy
    start = time.thread_time()
    for number, found in enumerate(frames[2:], start=2):
        tally.update(found, number, number / RATE, size)
    tally.count()
    say(f"{1000 * (time.thread_time() - start) / (len(frames) - 2):.2f} ms a frame at 100 objects")


def stream(options: argparse.Namespace) -> None:
    """The stream's clock runs fast, and it drops now and then."""
    with (
        tempfile.TemporaryDirectory() as folder,
        RtspServer(sliding_squares(), RATE, options.haste) as server,
    ):
        out, total = Path(folder, "rows.jsonl"), options.minutes * 60 * RATE

        def advance(tenth: int) -> str:
            while server.sent < total * tenth / 10:
                time.sleep(0.05)
            if tenth % 3 == 0:
                server.drop()
            return f"{server.sent / RATE / 60:.0f} minutes, {len(out.read_bytes().splitlines())} rows"

        _follow_memory([server.address, "--line", "64,1,64,64", "--out", str(out)], advance)


def folder(options: argparse.Namespace) -> None:
    images = [Image.fromarray(image) for image in sliding_squares()]
    with tempfile.TemporaryDirectory() as name:
        (inbox := Path(name, "inbox")).mkdir()
        out, step = Path(name, "rows.jsonl"), options.files // 10

        def advance(tenth: int) -> str:
            for number in range((tenth - 1) * step, tenth * step):
                images[number % len(images)].save(inbox / f"{number}.jpg")
            while not out.exists() or out.read_bytes().count(b"\n") < tenth * step:
                time.sleep(0.5)
            return f"{tenth * step:,} files"

        _follow_memory([str(inbox), "--watch", "--out", str(out)], advance)


def _follow_memory(arguments: list[str], advance: Callable[[int], str]) -> None:
    command = [sys.executable, "-c", _COMMAND, "count", "model", *arguments]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            for tenth in range(1, 11):
                done, pages = advance(tenth), Path(f"/proc/{process.pid}/statm").read_text().split()[1]
                say(f"{done}: {int(pages) * os.sysconf('SC_PAGE_SIZE') / 1e6:.1f} MB")
        finally:
            process.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    parts = {work: commands.add_parser(work.__name__) for work in (lines, speed, stream, folder)}
    parts[lines].add_argument("dataset", type=Path)
    parts[lines].add_argument("model", type=Path)
    parts[lines].add_argument("--split", default="test", help="tune on train")
    parts[lines].add_argument("--keep", type=Path, help="a file that keeps the detections for the next run")
    parts[stream].add_argument("--minutes", type=float, default=60)
    parts[stream].add_argument("--haste", type=float, default=20, help="times faster than real time")
    parts[folder].add_argument("--files", type=int, default=10_000)
    for work, part in parts.items():
        part.set_defaults(work=work)
    options = parser.parse_args()
    options.work(options)


if __name__ == "__main__":
    main()

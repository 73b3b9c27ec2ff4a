"""How the Detect page keeps up: python -m benchmarks.detect_page play MODEL DATASET | table

Both need a display, such as Xvfb.

play    plays a 720p video that pans over the dataset's test images. It presses Play as soon as the model
        is loaded, so the frames have to be searched as they come
table   counts 10,000 images with a model that costs nothing, then sorts, filters, scrolls and recounts them
"""

import argparse
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps
from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QApplication

import hdpm_core as hdpm
from benchmarks.common import cold_cache, say
from benchmarks.stalls import STALL
from benchmarks.window import Bench
from hdpm_app.state.workspace import Page
from hdpm_core.backbones.weights import DINOV2
from hdpm_core.counting.plan import Rule, Zone
from tests.counting.scenes import SquareFinder, squares
from tests.videos import write_video

RATE, SIZE = 25, (1280, 720)
_WARM = 3  # searched frames, by which the networks have been loaded


def panning(dataset: Path, seconds: int) -> Iterator[np.ndarray]:
    """A second of each image."""
    images, (width, height) = hdpm.open_dataset(dataset).split("test"), SIZE
    for second in range(seconds):
        photo = Image.fromarray(images[second % len(images)].read())
        pixels = np.asarray(ImageOps.fit(photo, (width + 2 * RATE, height)))
        yield from (pixels[:, 2 * step : 2 * step + width] for step in range(RATE))


def play(options: argparse.Namespace, folder: Path) -> None:
    clip = write_video(
        folder / "clip.mp4",
        panning(options.dataset, options.seconds),
        rate=RATE,
        adjust=lambda stream: stream.codec_context.options.update(preset="veryfast"),
    )
    bench, total = Bench(None), options.seconds * RATE
    playback, view = bench.workspace.detecting.playback, bench.window.detect.video.view
    bench.window.resize(*SIZE)
    bench.workspace.detecting.offer_opened(options.model, hdpm.load_model(options.model))
    bench.window.commands.drop([clip], Page.DETECT)
    bench.wait(lambda: playback.detections is not None and playback.search.searched >= _WARM)
    painted: dict[int, float] = {}  # when each frame first was
    with_boxes: set[int] = set()  # those of a search of that very frame
    paint = view.paint_overlay

    def noting(painter: QPainter) -> None:
        paint(painter)
        painted.setdefault(playback.shown.frame.number, time.monotonic())
        if playback.shown.detections is not None:
            with_boxes.add(playback.shown.frame.number)

    view.paint_overlay = noting
    ahead, clocks = playback.search.searched, (time.thread_time, time.process_time)
    starts = [clock() for clock in clocks]
    bench.window.detect.video.play.trigger()
    bench.wait(lambda: not playback.playing)
    own, used = (clock() - start for clock, start in zip(clocks, starts, strict=True))
    say(f"{ahead} of {total} frames were searched before Play")
    say(str(playback.shown.detections.search or "Searched in one pass"))
    times = [when for number, when in painted.items() if number]  # the first was on show before Play
    say(f"{(len(times) - 1) / (times[-1] - times[0]):.1f} frames a second were painted")
    say(f"{len(with_boxes) / total:.1%} of the video's frames were painted with their own boxes")
    say(
        f"Processor time: {1000 * own / len(painted):.1f} ms a painted frame on the window's thread, "
        f"and {1000 * used / playback.search.searched:.1f} ms a searched frame in all"
    )
    bench.close()


def table(options: argparse.Namespace, folder: Path) -> None:
    (card := folder / "card").mkdir()
    for number in range(options.images):
        places = ((5 + 25 * place, 10, 12 + 8 * (place % 2)) for place in range(number * number % 5))
        cv2.imwrite(str(card / f"{number}.jpg"), squares(*places))
    bench = Bench(options.explain)
    detecting, counting, page = bench.workspace.detecting, bench.workspace.counting, bench.window.detect
    bench.window.resize(*SIZE)
    detecting.offer_opened(Path("squares.hdpm"), SquareFinder())
    bench.go_to(Page.DETECT)
    bench.report_gaps("before any image")
    bench.window.commands.drop([card], Page.DETECT)
    bench.wait(lambda: len(counting.counts) == options.images)
    bench.report_gaps(f"while counting {options.images:,} images")

    view, filters = page.table.view, page.table.filter
    for place in range(view.model().columnCount()):
        view.horizontalHeader().setSortIndicator(place, Qt.SortOrder.DescendingOrder)
        bench.wait(most=0.1)
    for place in reversed(range(filters.count())):
        filters.setCurrentIndex(place)
        filters.activated.emit(place)
        bench.wait(most=0.1)
    bench.report_gaps("while sorting and filtering")
    for hundredth in range(101):
        view.verticalScrollBar().setValue(view.verticalScrollBar().maximum() * hundredth // 100)
        bench.wait(most=0.03)
    bench.report_gaps("while scrolling")
    for part in (Rule.parse("nut >= 1"), Zone("left", ((0, 0), (64, 64)))):
        counting.set_plan(counting.plan.adding(part))
        bench.wait(lambda: counting.verdicts["pass"] + counting.verdicts["fail"] == options.images)
    for percent in range(60, 100, 5):
        page.threshold.slider.setValue(percent)
        bench.wait(most=0.05)
    bench.wait(lambda: counting.verdicts["fail"] == options.images)
    bench.report_gaps("while a rule, a zone and the threshold change")
    bench.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    parts = {work: commands.add_parser(work.__name__) for work in (play, table)}
    parts[play].add_argument("model", type=Path)
    parts[play].add_argument("dataset", type=Path)
    parts[play].add_argument("--seconds", type=int, default=20)
    parts[table].add_argument("--images", type=int, default=10_000)
    parts[table].add_argument(
        "--explain", type=float, default=STALL, help="give the causes of gaps this long"
    )
    for work, part in parts.items():
        part.set_defaults(work=work)
    options, weights = parser.parse_args(), DINOV2.file.parent
    _application = QApplication(["hdpm"])
    with cold_cache() as folder:
        if weights.is_dir():
            shutil.copytree(weights, folder / "data" / weights.name)
        options.work(options, folder)


if __name__ == "__main__":
    main()

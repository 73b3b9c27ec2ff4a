"""Plans the demo's pictures, plants its wrong boxes, and writes it all as a VOC folder."""

import io
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from hdpm_core.base.errors import HdpmError, on_os_error
from hdpm_core.base.files import write_file
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.demo.fish import COMMON_VARIETY, VARIETIES
from hdpm_core.demo.props import DISTRACTORS
from hdpm_core.demo.scene import DemoScene, Scenery
from hdpm_core.demo.shapes import render

CLASS_NAME = "fish"
IMAGE_SIZE = (320, 240)
# Raise it whenever a seed would give other pictures, so that old ones are not mixed with new.
DRAWING_VERSION = 2

_MARKER_NAME = "hdpm-demo.json"
_FISH_SIZES = (58, 80)  # the side of a square of the box's area
_OCCLUDED_SHARE = 0.25
_PHOTOS = 6
_OPEN_WATER, _SHIFTED = "open water", "shifted"
_MISTAKES = (_OPEN_WATER, _OPEN_WATER, "jellyfish", "starfish", _SHIFTED)


@dataclass(frozen=True)
class Demo:
    """What was drawn. Boxes are named by (image name, label key)."""

    folder: Path
    class_name: str
    varieties: dict[tuple[str, str], str]  # of every right box, in both splits
    wrong: dict[tuple[str, str], str]  # what each wrong box is on: "open water", a distractor, or "shifted"
    photos: tuple[Path, ...]  # test images that show the detector off


@dataclass(frozen=True)
class _Split:
    name: str
    common: int  # boxes of the common variety
    rare: int  # boxes of each other variety
    images: int  # with fish
    empty_images: int
    mistakes: tuple[str, ...] = ()


_SPLITS = (_Split("train", 120, 32, 106, 24, _MISTAKES), _Split("test", 38, 11, 34, 6))


@dataclass(frozen=True)
class _Plan:
    name: str
    split: str
    varieties: tuple[str, ...]
    mistake: str | None  # its box comes after those of the fish


def draw_demo(folder: Path, seed: int = 0, monitor: Monitor | None = None) -> Demo:
    """Write the demo into a new or empty folder. Where it already stands, corrected files are kept."""
    folder, monitor = Path(folder), monitor or Monitor()
    marker = json.dumps({"version": DRAWING_VERSION, "seed": seed}).encode()
    keep_existing = _claim(folder, marker)
    rng = np.random.default_rng(seed)
    plans = [plan for split in _SPLITS for plan in _plan_split(split, rng)]
    scenery = Scenery.draw(rng)

    def draw(index: int) -> None:
        plan = plans[index]
        image_path, xml_path = _image_path(folder, plan), folder / "Annotations" / f"{plan.name}.xml"
        if keep_existing and image_path.exists() and xml_path.exists():
            return
        image, boxes = _paint(plan, scenery, np.random.default_rng([seed, index + 1]))
        jpeg = io.BytesIO()
        image.save(jpeg, "JPEG", quality=92, subsampling=0)
        write(image_path, jpeg.getvalue())
        write(xml_path, _annotation(image_path.name, boxes).encode())

    def write(path: Path, content: bytes) -> None:
        if not (keep_existing and path.exists()):
            write_file(path, content, durable=False)

    list(monitor.map(draw, range(len(plans)), "Drawing the demo"))
    for split in _SPLITS:
        names = "".join(f"{plan.name}\n" for plan in plans if plan.split == split.name)
        write(folder / "ImageSets" / "Main" / f"{split.name}.txt", names.encode())
    write_file(folder / _MARKER_NAME, marker, durable=False)

    by_variety = sorted(
        (plan for plan in plans if plan.split == "test"), key=lambda plan: -len(set(plan.varieties))
    )
    return Demo(
        folder,
        CLASS_NAME,
        {(plan.name, str(key)): variety for plan in plans for key, variety in enumerate(plan.varieties)},
        {(plan.name, str(len(plan.varieties))): plan.mistake for plan in plans if plan.mistake},
        tuple(_image_path(folder, plan) for plan in by_variety[:_PHOTOS]),
    )


def _claim(folder: Path, marker: bytes) -> bool:
    """Mark the folder as the demo's, never taking someone else's. Tells whether this same demo is there."""
    path = folder / _MARKER_NAME
    with on_os_error(f"Cannot draw the demo in {folder}"):
        if path.is_file():
            if path.read_bytes() == marker:
                return True
        elif folder.is_dir() and any(not entry.name.startswith(".") for entry in folder.iterdir()):
            raise HdpmError(
                f"Cannot draw the demo in {folder}: it holds other files. Choose an empty folder."
            )
    write_file(path, b"{}", durable=False)  # matches no demo until every file is written
    return False


def _plan_split(split: _Split, rng: np.random.Generator) -> list[_Plan]:
    varieties = [
        variety
        for variety in VARIETIES
        for _ in range(split.common if variety == COMMON_VARIETY else split.rare)
    ]
    # Every image gets one fish, and the rest are dealt to its two further places.
    further = rng.permutation(np.repeat(np.arange(split.images), 2))[: len(varieties) - split.images]
    contents: list[list[str]] = [[] for _ in range(split.images + split.empty_images)]
    for variety, image in zip(rng.permutation(varieties), [*range(split.images), *further], strict=True):
        contents[image].append(str(variety))
    roomy = [image for image, fish in enumerate(contents) if len(fish) == 1]
    mistakes = dict(zip(roomy, split.mistakes, strict=False))
    return [
        _Plan(f"{split.name}-{number:03}", split.name, tuple(contents[image]), mistakes.get(image))
        for number, image in enumerate(rng.permutation(len(contents)), start=1)
    ]


def _paint(plan: _Plan, scenery: Scenery, rng: np.random.Generator) -> tuple[Image.Image, list[Box]]:
    scene = DemoScene(IMAGE_SIZE, scenery, rng)
    fish = [render(VARIETIES[variety](rng), rng.uniform(*_FISH_SIZES)) for variety in plan.varieties]
    boxes = [scene.add_swimmer(sprite) for sprite in fish]
    if plan.mistake == _OPEN_WATER:
        boxes.append(scene.find_room(96, 60))
    elif plan.mistake == _SHIFTED:
        boxes.append(_shifted(scene.add_swimmer(render(VARIETIES[COMMON_VARIETY](rng), _FISH_SIZES[0]))))
    elif plan.mistake:
        boxes.append(scene.add_swimmer(render(DISTRACTORS[plan.mistake](rng), _FISH_SIZES[0] + 10)))
    else:
        for name in rng.choice(list(DISTRACTORS), rng.integers(2, 5) - len(fish) if len(fish) < 3 else 0):
            scene.add_swimmer(render(DISTRACTORS[name](rng), rng.uniform(50, 76)))
    for box in boxes[: len(fish)]:
        if rng.random() < _OCCLUDED_SHARE:
            scene.grow_over(box)
    return scene.finish(), boxes


def _shifted(box: Box) -> Box:
    """The box moved half its size towards the middle of the picture, so that it stays inside."""
    dx = box.width // 2 * (1 if box.x0 + box.x1 < IMAGE_SIZE[0] else -1)
    dy = box.height // 2 * (1 if box.y0 + box.y1 < IMAGE_SIZE[1] else -1)
    return box.moved(dx, dy)


def _annotation(filename: str, boxes: list[Box]) -> str:
    lines = [
        "<annotation>",
        f"  <filename>{filename}</filename>",
        "  <size><width>{}</width><height>{}</height><depth>3</depth></size>".format(*IMAGE_SIZE),
    ]
    for xmin, ymin, xmax, ymax in map(Box.to_voc, boxes):
        lines += [
            "  <object>",
            f"    <name>{CLASS_NAME}</name>",
            "    <difficult>0</difficult>",
            f"    <bndbox><xmin>{xmin}</xmin><ymin>{ymin}</ymin>"
            f"<xmax>{xmax}</xmax><ymax>{ymax}</ymax></bndbox>",
            "  </object>",
        ]
    return "\n".join([*lines, "</annotation>\n"])


def _image_path(folder: Path, plan: _Plan) -> Path:
    return folder / "JPEGImages" / f"{plan.name}.jpg"

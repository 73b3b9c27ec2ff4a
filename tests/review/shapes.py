"""Rings and crosses on grey, with one mistake of each kind among their labels."""

from PIL import ImageDraw

from hdpm_core.classic.recipe import DpmSettings
from hdpm_core.data.boxes import Box
from hdpm_core.model.settings import Settings
from tests.data.making import annotation_xml, noise, write

SIZE = (200, 150)
SETTINGS = Settings(
    features="hog",
    max_depth=1,
    dpm=DpmSettings(max_components=1, ablation="all", part_rounds=(1, 1), images_per_round=10),
)
STRAY, SHIFTED, RELABELLED, DROPPED, DOUBLED, TINY = "012345"
DROPPED_IN_TEST = "24"


def ring(number):
    x, y = 6 + int(number) % 5 * 3, 4 + int(number) % 7 * 3
    return Box(x, y, x + 60, y + 60)


def cross(number):
    return moved(ring(number), 110, 0)


def moved(box, dx, dy):
    return Box(box.x0 + dx, box.y0 + dy, box.x1 + dx, box.y1 + dy)


def draw_shapes(root):
    for number in range(27):
        name, objects = str(number), [("ring", ring(number)), ("cross", cross(number))]
        image = noise(number, SIZE).point(lambda value: 100 + value // 8)
        pen, (x0, y0, x1, y1) = ImageDraw.Draw(image), cross(number)
        pen.ellipse(ring(number), outline="white", width=8)
        pen.line((x0, y0, x1, y1), "black", 8)
        pen.line((x0, y1, x1, y0), "black", 8)
        objects = {
            STRAY: [*objects, ("ring", Box(70, 88, 130, 148))],
            SHIFTED: [("ring", moved(ring(number), 16, 20)), objects[1]],
            RELABELLED: [("cross", ring(number)), objects[1]],
            DROPPED: objects[1:],
            DOUBLED: [*objects, ("ring", moved(ring(number), 3, 2))],
            TINY: [*objects, ("ring", Box(90, 120, 98, 128))],
            DROPPED_IN_TEST: objects[:1],
        }.get(name, objects)
        folder = root / ("train" if number < 24 else "test")
        write(folder / f"{name}.xml", annotation_xml(*((n, *box.to_voc()) for n, box in objects), size=SIZE))
        image.save(folder / f"{name}.png")
    return root

"""Small datasets, made on the spot."""

import json
import zlib

import numpy as np
from PIL import Image

from hdpm_core.data.formats.converting import convert_dataset
from hdpm_core.data.opening import open_dataset
from hdpm_core.data.project import PROJECT_FOLDER

WIDTH, HEIGHT = 64, 48
CAT = ("cat", 11, 6, 40, 30)
CAT_BBOX = [10, 5, 30, 25]
CAT_SHARES = "0.390625 0.364583 0.468750 0.520833"
FORMAT_NAMES = ("voc", "coco", "yolo")


def noise(seed, size=(WIDTH, HEIGHT)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_image(path, seed=None, orientation=None):
    """A picture that differs from those with another name or folder name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    if orientation is not None:
        exif[0x0112] = orientation
    seed = zlib.crc32("/".join(path.parts[-3:]).encode()) if seed is None else seed
    noise(seed).save(path, exif=exif)
    return path


def object_xml(name, xmin, ymin, xmax, ymax, extra=""):
    edges = f"<xmin>{xmin}</xmin><ymin>{ymin}</ymin><xmax>{xmax}</xmax><ymax>{ymax}</ymax>"
    return f"  <object>\n    <name>{name}</name>{extra}\n    <bndbox>{edges}</bndbox>\n  </object>\n"


def annotation_xml(*objects, size=(WIDTH, HEIGHT), extra=""):
    body = "".join(item if isinstance(item, str) else object_xml(*item) for item in objects)
    size = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation>\n  {extra}{size}\n{body}</annotation>\n"


def add(root, stem, *objects, images="JPEGImages", xmls="Annotations", seed=None, orientation=None, **fields):
    """An image and its XML file, whose path is returned."""
    write_image(root / images / f"{stem}.jpg", seed, orientation)
    return write(root / xmls / f"{stem}.xml", annotation_xml(*objects, **fields))


def coco_json(images, *annotations, categories=((7, "cat"), (3, "dog"))):
    """`images` are file names, with ids from 1. An annotation is an image id, a category id and a bbox."""
    return json.dumps(
        {
            "images": [{"id": number, "file_name": name} for number, name in enumerate(images, start=1)],
            "annotations": [
                {"id": number, "image_id": image, "category_id": category, "bbox": bbox}
                for number, (image, category, bbox) in enumerate(annotations, start=1)
            ],
            "categories": [{"id": number, "name": name} for number, name in categories],
        }
    )


def in_format(root, name):
    """A VOC dataset's copy in a format, beside it."""
    return convert_dataset(open_dataset(root), root.with_name(f"{root.name}-{name}"), name).folder


def boxes(image):
    return [(label.class_name, *label.box.to_voc()) for label in image.labels]


def splits(dataset):
    return {image.name: image.split for image in dataset.images}


def problems_of(dataset, file):
    return " ".join(problem.message for problem in dataset.problems if problem.file == file)


def contents(folder):
    """Without any project's."""
    files = (file.relative_to(folder) for file in folder.rglob("*") if file.is_file())
    return {file: (folder / file).read_bytes() for file in files if PROJECT_FOLDER not in file.parts}

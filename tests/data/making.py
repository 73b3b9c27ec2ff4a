"""Small datasets, made on the spot."""

import zlib

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 64, 48
CAT = ("cat", 11, 6, 40, 30)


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


def boxes(image):
    return [(label.class_name, *label.box.to_voc()) for label in image.labels]


def splits(dataset):
    return {image.name: image.split for image in dataset.images}


def problems_of(dataset, file):
    return " ".join(problem.message for problem in dataset.problems if problem.file == file)


def contents(folder):
    return {file.relative_to(folder): file.read_bytes() for file in folder.rglob("*") if file.is_file()}

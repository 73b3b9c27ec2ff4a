"""CPU seconds to open a dataset in each format: python benchmarks/open_dataset.py [IMAGES] [FORMAT...]

The images are small JPEGs with three boxes each. Opening reads only the ends of an image, so their size
hardly matters. The files are in the system's cache, having just been written.
"""

import io
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import SPLITS, Dataset, ImageRecord, Label
from hdpm_core.data.formats.registry import FORMATS
from hdpm_core.data.opening import open_dataset

CLASSES = ("bicycle", "cat", "dog")
SIZE = (160, 120)


def write_dataset(root: Path, format_name: str, count: int) -> None:
    form, rng, picture, images = FORMATS[format_name](), random.Random(0), io.BytesIO(), []
    Image.new("RGB", SIZE).save(picture, "JPEG", comment=b"########")
    for number in range(count):
        name, split = f"{number:08d}", SPLITS[number % len(SPLITS)]
        path = root / form.image_folder.format(split=split) / f"{name}.jpg"
        write(path, picture.getvalue().replace(b"########", name.encode()))
        boxes = [Box(*rng.sample(range(50), 2), *rng.sample(range(60, 120), 2)) for _ in CLASSES]
        labels = tuple(Label(each, each, box) for each, box in zip(CLASSES, boxes, strict=True))
        images.append(ImageRecord(name, path, *SIZE, labels, True, split))
    for path, data in form.export(Dataset(root, tuple(images), (), class_list=CLASSES)):
        write(path, data)


def write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    for format_name in sys.argv[2:] or FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["HDPM_DATA_DIR"] = str(Path(folder, "data"))
            write_dataset(Path(folder, "set"), format_name, count)
            start = time.process_time()
            dataset = open_dataset(Path(folder, "set"))
            seconds = time.process_time() - start
        assert (sum(dataset.split_counts().values()), dataset.problems) == (count, ())
        print(f"{format_name}: {count:,} images in {seconds:.2f} s of CPU time", flush=True)
        del dataset


if __name__ == "__main__":
    main()

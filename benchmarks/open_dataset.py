"""CPU seconds to open a dataset in each format: python benchmarks/open_dataset.py [IMAGES] [FORMAT...]

The images are small JPEGs with three boxes each, and every tenth is a shifted, mirrored copy of the one
before. The first opening decodes them all and finds the copies; the second has that from the cache.
The files are in the system's cache, having just been written.
"""

import io
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image, ImageOps

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import SPLITS, Dataset, ImageRecord, Label
from hdpm_core.data.formats.registry import FORMATS
from hdpm_core.data.opening import open_dataset

CLASSES = ("bicycle", "cat", "dog")
SIZE = (160, 120)
COPY_EVERY = 10


def write_dataset(root: Path, format_name: str, count: int) -> None:
    form, rng, images = FORMATS[format_name](), random.Random(0), []
    for number in range(count):
        name, split = f"{number:08d}", SPLITS[number % len(SPLITS)]
        path = root / form.image_folder.format(split=split) / f"{name}.jpg"
        if number % COPY_EVERY < COPY_EVERY - 1:
            picture = Image.frombytes("L", (16, 12), rng.randbytes(16 * 12)).resize(SIZE)
        else:
            picture = ImageOps.mirror(picture.crop((6, 4, *SIZE)).resize(SIZE))
        picture.save(jpeg := io.BytesIO(), "JPEG")
        write(path, jpeg.getvalue())
        boxes = [Box(*rng.sample(range(50), 2), *rng.sample(range(60, 120), 2)) for _ in CLASSES]
        labels = tuple(Label(each, each, box) for each, box in zip(CLASSES, boxes, strict=True))
        images.append(ImageRecord(name, path, *SIZE, labels, True, split))
    for path, data in form.export(
        Dataset(
            root,
            tuple(images),
            (),
            class_ids={name: n for n, name in enumerate(CLASSES, form.first_class_id)},
        )
    ):
        write(path, data)


def write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 10_000
    for format_name in sys.argv[2:] or FORMATS:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["HDPM_DATA_DIR"] = str(Path(folder, "data"))
            os.environ["HDPM_CACHE_DIR"] = str(Path(folder, "cache"))
            write_dataset(Path(folder, "set"), format_name, count)
            for opening in ("first", "second"):
                start = time.process_time()
                dataset = open_dataset(Path(folder, "set"))
                seconds = time.process_time() - start
                assert sum(dataset.split_counts().values()) == count
                tens = [{int(image.name) // COPY_EVERY for image in group} for group in dataset.near_copies()]
                wrong = sum(len(each) > 1 for each in tens)
                print(
                    f"{format_name}, {opening} opening: {count:,} images in {seconds:.2f} s of CPU time; "
                    f"{len(tens) - wrong:,} of {count // COPY_EVERY:,} copies found, {wrong} wrong groups",
                    flush=True,
                )
                del dataset


if __name__ == "__main__":
    main()

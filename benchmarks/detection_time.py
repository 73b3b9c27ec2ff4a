"""Processor time from pixels to boxes: python benchmarks/detection_time.py DATASET MODEL...

It uses only the public API, so with another release on PYTHONPATH it measures that one. A MODEL may also be
an ONNX file with one input, ours or a peer's; its time includes the resizing. The models take
turns on each image, so that other work on the computer slows them alike.
"""

import sys
import time
from collections.abc import Callable

import cv2
import numpy as np

import hdpm_core as hdpm

_IMAGES = 30


def onnx_file(path: str) -> Callable[[np.ndarray], object]:
    import onnxruntime  # after hdpm_core, which switches its telemetry off

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    (given,) = session.get_inputs()
    if given.type == "tensor(uint8)":  # ours, for images of any size
        return lambda image: session.run(None, {given.name: image})
    return lambda image: session.run(
        None, {given.name: cv2.dnn.blobFromImage(image, 1 / 255, given.shape[:1:-1])}
    )


def main() -> None:
    cv2.setNumThreads(1)
    folder, *paths = sys.argv[1:]
    models = [onnx_file(path) if path.endswith(".onnx") else hdpm.load_model(path).detect for path in paths]
    images = [record.read() for record in hdpm.open_dataset(folder).split("test")[:_IMAGES]]
    seconds = np.zeros((len(images) + 1, len(models)))
    for row, image in zip(seconds, [images[0], *images], strict=True):  # the first loads the networks
        for column, detect in enumerate(models):
            start = time.process_time()
            detect(image)
            row[column] = time.process_time() - start
    for path, mean in zip(paths, seconds[1:].mean(axis=0), strict=True):
        print(f"{1000 * mean:.1f} ms an image: {path}")


if __name__ == "__main__":
    main()

"""Processor time from pixels to boxes: python benchmarks/detection_time.py MODEL DATASET [IMAGES]

It uses only the public API, so with another release on PYTHONPATH it measures that one. MODEL may also be a
peer's ONNX file with one input of a fixed size; its time includes the resizing, but no NMS.
"""

import sys
import time
from collections.abc import Callable

import cv2
import numpy as np

import hdpm_core as hdpm


def peer(path: str) -> Callable[[np.ndarray], object]:
    import onnxruntime  # after hdpm_core, which switches its telemetry off

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    (given,) = session.get_inputs()
    return lambda image: session.run(
        None, {given.name: cv2.dnn.blobFromImage(image, 1 / 255, given.shape[:1:-1])}
    )


def main() -> None:
    path, count = sys.argv[1], int(sys.argv[3]) if sys.argv[3:] else 8
    detect = peer(path) if path.endswith(".onnx") else hdpm.load_model(path).detect
    images = [record.read() for record in hdpm.open_dataset(sys.argv[2]).split("test")[:count]]
    detect(np.ascontiguousarray(images[0][:64, :64]))  # loads the networks
    start = time.process_time()
    for image in images:
        detect(image)
    print(f"{(time.process_time() - start) / len(images):.3f} s an image")


if __name__ == "__main__":
    main()

"""An exported model's accuracy and time in each runtime, against the product's.

    python benchmarks/runtimes.py MODEL DATASET [--size 640x480 | --any-size] [--images N] [--only NAME ...]

Images of another size are stretched to the file's, for the product too, so that all see the same pixels.
Times are processor time on one thread, from an image's pixels to its boxes. OpenVINO needs
`pip install --no-deps openvino`, which leaves out its telemetry. The web runtime needs Node.js, and
`npm install onnxruntime-web` with NODE_PATH set to that node_modules.
"""

import argparse
import json
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnx
from common import say
from low_precision import as_bfloat16, as_float16

import hdpm_core as hdpm
from hdpm_core.base.onnx_graph import runtime
from hdpm_core.evaluation.scoring import ClassAccuracy, SplitTruth, mean_aps
from hdpm_core.export.onnx_file import limit_of
from hdpm_core.ops.detections import Detections

# From the file's input to its outputs, and the seconds that another process spent on them.
Run = Callable[[np.ndarray], tuple[Sequence[np.ndarray], float]]


@contextmanager
def onnx_runtime(path: Path, rounding: Callable | None = None) -> Iterator[Run]:
    options = runtime().SessionOptions()
    options.intra_op_num_threads = 1
    content = rounding(onnx.load(path)).SerializeToString() if rounding else path
    session = runtime().InferenceSession(content, options)
    yield lambda image: (session.run(None, {"image": image}), 0.0)


@contextmanager
def openvino(path: Path, precision: str | None = None) -> Iterator[Run]:
    import openvino

    settings = {"INFERENCE_NUM_THREADS": 1} | ({"INFERENCE_PRECISION_HINT": precision} if precision else {})
    compiled = openvino.Core().compile_model(path, "CPU", settings)
    used = compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()
    if precision not in (None, used):
        raise RuntimeError(f"this processor would use {used}")
    yield lambda image: (compiled(image).to_tuple(), 0.0)


@contextmanager
def opencv(path: Path) -> Iterator[Run]:
    network = cv2.dnn.readNetFromONNX(str(path))

    def run(image: np.ndarray) -> tuple[Sequence[np.ndarray], float]:
        network.setInput(image)
        return network.forward(["boxes", "scores", "labels"]), 0.0

    yield run


@contextmanager
def web(path: Path) -> Iterator[Run]:
    command, pixels = ["node", Path(__file__).with_name("runtimes_web.mjs"), path], path.with_suffix(".raw")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as node:

        def run(image: np.ndarray) -> tuple[Sequence[np.ndarray], float]:
            image.tofile(pixels)
            request = {"path": str(pixels), "type": image.dtype.name, "dims": image.shape}
            print(json.dumps(request), file=node.stdin, flush=True)
            if not (line := node.stdout.readline()):
                raise RuntimeError("Node.js ended with the error above")
            answer = json.loads(line)
            return answer["outputs"], answer["seconds"]

        yield run


RUNTIMES = {
    "onnxruntime": onnx_runtime,
    "openvino": openvino,
    "openvino-bfloat16": partial(openvino, precision="bf16"),
    "opencv": opencv,
    "web": web,
    "emulated-bfloat16": partial(onnx_runtime, rounding=as_bfloat16),
    "emulated-float16": partial(onnx_runtime, rounding=as_float16),
}


def stretched(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    method = cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_LINEAR
    return cv2.resize(image, size, interpolation=method)


def detect(run: Run, fixed: bool, names: Sequence[str], image: np.ndarray) -> tuple[Detections, float]:
    (boxes, scores, labels), seconds = run(cv2.dnn.blobFromImage(image, 1 / 255) if fixed else image)
    found = Detections.of(boxes, np.ravel(scores), np.ravel(labels), class_names=names)
    return found[found.confidence > 0], seconds


def measure(
    detector: Callable[[np.ndarray], tuple[Detections, float]], truth: SplitTruth, images: list[np.ndarray]
) -> tuple[float, float]:
    """mAP50:95, and milliseconds an image."""
    detector(images[0])  # loads and compiles
    start = time.process_time()
    found, elsewhere = zip(*map(detector, images), strict=True)
    seconds = time.process_time() - start + sum(elsewhere)
    found = [
        replace(
            each, xyxy=each.xyxy * np.tile(np.divide((record.width, record.height), image.shape[1::-1]), 2)
        )
        for each, record, image in zip(found, truth.images, images, strict=True)
    ]
    classes = {
        name: ClassAccuracy.measure(truth.scored(name, [each.of_class(name) for each in found]), boxes)
        for name, boxes in truth.boxes.items()
    }
    return mean_aps(classes)[1], 1000 * seconds / len(images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="a .hdpm file")
    parser.add_argument("dataset")
    parser.add_argument("--size", help="WIDTHxHEIGHT; by default, the commonest of the images")
    parser.add_argument("--any-size", action="store_true", help="measure the file that has no fixed size")
    parser.add_argument("--max-objects", type=int, help="as for `hdpm export`")
    parser.add_argument("--split", default="test")
    parser.add_argument("--images", type=int, help="only so many, spread over the split")
    parser.add_argument("--only", nargs="+", choices=RUNTIMES, default=list(RUNTIMES))
    arguments = parser.parse_args()

    cv2.setNumThreads(1)
    model, dataset = hdpm.load_model(arguments.model), hdpm.open_dataset(arguments.dataset)
    truth = SplitTruth.of(dataset, arguments.split, model.class_names, hdpm.Monitor())
    if arguments.images:
        some = slice(None, None, -(-len(truth.images) // arguments.images))
        boxes = {name: by_image[some] for name, by_image in truth.boxes.items()}
        shown = {name: by_image for name, by_image in boxes.items() if any(n.positives for n in by_image)}
        truth = replace(truth, images=truth.images[some], boxes=shown)
    images = [record.read() for record in truth.images]
    commonest = Counter(image.shape[1::-1] for image in images).most_common(1)[0][0]
    size = tuple(map(int, arguments.size.split("x"))) if arguments.size else commonest
    size = None if arguments.any_size else size
    images = [stretched(image, size) for image in images] if size else images

    with TemporaryDirectory() as folder:
        metadata = hdpm.export_onnx(
            model, path := Path(folder, "model.onnx"), size=size, max_objects=arguments.max_objects
        )
        say(f"{len(images)} images, and a file of {path.stat().st_size / 1e6:.1f} MB. {limit_of(metadata)}\n")
        say("| runtime | mAP50:95 | against the product | ms an image |\n|---|---|---|---|")
        options = hdpm.DetectOptions(model.score_floor)
        own, milliseconds = measure(lambda image: (model.predict(image, options), 0.0), truth, images)
        say(f"| the product | {own:.1f} | | {milliseconds:.0f} |")
        for name in arguments.only:
            try:
                with RUNTIMES[name](path) as run:
                    ap, milliseconds = measure(
                        partial(detect, run, bool(size), model.class_names), truth, images
                    )
            except Exception as error:  # each runtime has its own kinds
                say(f"| {name} | did not run: {' '.join(str(error).split())[-200:]} | | |")
            else:
                took = "" if name.startswith("emulated") else f"{milliseconds:.0f}"
                say(f"| {name} | {ap:.1f} | {ap - own:+.1f} | {took} |")


if __name__ == "__main__":
    main()

"""The exported file of a fixed size, in ONNX Runtime and OpenCV, and in emulated 16-bit floats."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import hdpm_core as hdpm
from benchmarks.low_precision import as_bfloat16, as_float16
from hdpm_app.cli import run as run_command
from hdpm_core.base.fixed_graph import MOST_SORTED
from hdpm_core.ops.boxes import box_iou
from tests.two_stage.shapes import SIZE, draw

RELEASED = Path(__file__).parents[1] / "released/version-4"
# Each is in TensorRT 10's table of operators, and has been run in OpenVINO, OpenCV and onnxruntime-web.
# Before adding one, look it up in that table and run benchmarks/runtimes.py.
COMMON_OPERATORS = """
    Abs Add And ArgMax Cast Clip Concat Conv Div Exp Expand Flatten Gather GatherElements Gelu Gemm
    GlobalAveragePool Greater HardSigmoid HardSwish LayerNormalization Log MatMul Max MaxPool Min Mod Mul Neg
    Not Pow ReduceMax ReduceMean ReduceMin ReduceSum Relu Reshape Resize RoiAlign Round Sigmoid Slice Softmax
    Softplus SpaceToDepth Split Sqrt Squeeze Sub Tile TopK Transpose Unsqueeze Where
"""


def in_onnx_runtime(path, image, rounding=lambda content: content):
    session = onnxruntime.InferenceSession(rounding(onnx.load(path)).SerializeToString())
    return session.run(None, {"image": cv2.dnn.blobFromImage(image, 1 / 255)})


def in_opencv(path, image):
    if int(cv2.__version__.split(".")[0]) < 5:
        pytest.skip("OpenCV 4 refuses the file")
    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(cv2.dnn.blobFromImage(image, 1 / 255))
    return network.forward(["boxes", "scores", "labels"])


RUNTIMES = {
    "onnxruntime": in_onnx_runtime,
    "opencv": in_opencv,
    "bfloat16": lambda path, image: in_onnx_runtime(path, image, as_bfloat16),
    "float16": lambda path, image: in_onnx_runtime(path, image, as_float16),
}


def assert_detects_as(model, image, outputs, iou=0.93):
    (boxes,), (scores,), (labels,) = outputs
    assert np.isfinite(boxes).all() and (np.diff(scores) <= 0).all()
    expected, shown = model.predict(image, hdpm.DetectOptions(0.5)), scores >= 0.5
    assert shown.sum() == len(expected) > 0
    ious = box_iou(expected.xyxy, boxes[shown])
    assert ious.max(axis=1).min() > iou
    assert list(labels[shown][ious.argmax(axis=1)]) == list(expected.class_id)
    assert scores[shown][ious.argmax(axis=1)] == pytest.approx(expected.confidence, abs=0.1)


@pytest.fixture(autouse=True)
def with_weights(weights):
    pass


@pytest.fixture(scope="module")
def fast(fast_run, downloaded_weights):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HDPM_DATA_DIR", str(downloaded_weights.parents[1]))
        hdpm.export_onnx(fast_run.model, fast_run.folder.with_suffix(".onnx"), size=SIZE)
    return fast_run


def assert_is_fixed_and_common(path):
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True).graph
    assert {node.op_type for node in graph.node} <= set(COMMON_OPERATORS.split())
    tensors = {each.name: each.type.tensor_type for each in (*graph.value_info, *graph.output)}
    for node in graph.node:
        tensor = tensors[node.output[0]]
        assert tensor.elem_type in (onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL)
        assert all(dimension.dim_value > 0 for dimension in tensor.shape.dim)
        if node.op_type == "TopK":
            axis = next((each.i for each in node.attribute if each.name == "axis"), -1)
            assert tensor.shape.dim[axis].dim_value <= MOST_SORTED


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_fast_model_detects_as_in_the_product(fast, runtime):
    image = draw(100)[0]
    assert_detects_as(fast.model, image, RUNTIMES[runtime](fast.folder.with_suffix(".onnx"), image))


def test_the_accurate_model_detects_as_in_the_product(tmp_path):
    model, path = hdpm.load_model(RELEASED / "run/model.hdpm"), tmp_path / "a.onnx"
    image = hdpm.read_image(RELEASED / "shapes/test/24.png")
    hdpm.export_onnx(model, path, size=image.shape[1::-1])
    assert_is_fixed_and_common(path)
    for run in (in_onnx_runtime, in_opencv):
        assert_detects_as(model, image, run(path, image))


def test_the_command_writes_the_fixed_interface(fast, tmp_path, capsys):
    path, image = tmp_path / "a.onnx", cv2.resize(draw(101)[0], (901, 650), interpolation=cv2.INTER_CUBIC)
    assert run_command(["export", str(fast.folder), "--out", str(path), "--size", "901x650"]) == 0
    assert "up to 100 objects, all but the likeliest 8 a little less exactly" in capsys.readouterr().out
    assert_is_fixed_and_common(path)
    for other in ((901, 700), (950, 650), (650, 901)):  # OpenCV would crop it, were there nothing to stop it
        with pytest.raises(cv2.error):
            in_opencv(path, cv2.resize(image, other))
    session = onnxruntime.InferenceSession(path)
    metadata = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}
    assert dict(zip(metadata["names"], metadata["thresholds"], strict=True)) == fast.model.thresholds
    assert (metadata["max_objects"], metadata["rows"]) == (100, 200)
    assert [(each.name, each.shape) for each in session.get_inputs() + session.get_outputs()] == [
        ("image", [1, 3, 650, 901]),
        ("boxes", [1, 200, 4]),
        ("scores", [1, 200]),
        ("labels", [1, 200]),
    ]
    outputs = in_onnx_runtime(path, image)
    assert_detects_as(fast.model, image, outputs)
    assert outputs[1][0, -1] == 0


def test_a_blank_image_scores_as_in_the_product(fast):
    blank = np.full_like(draw(0)[0], 128)
    boxes, scores, _ = in_onnx_runtime(fast.folder.with_suffix(".onnx"), blank)
    expected = fast.model.predict(blank, hdpm.DetectOptions(0.0)).confidence.max(initial=0)
    assert np.isfinite(boxes).all() and scores.max() == pytest.approx(expected, abs=0.1)


def mosaic_for(model, rows, columns):
    """Of drawn scenes, and the model as if it had been trained on such mosaics."""
    scenes = [[draw(100 + columns * row + n)[0] for n in range(columns)] for row in range(rows)]
    image, side = np.vstack([np.hstack(row) for row in scenes]), model.scale.side * (rows * columns) ** 0.5
    return image, replace(model, scale=replace(model.scale, side=side, trained_side=image.size**0.5))


@pytest.mark.parametrize("runtime", ["onnxruntime", "opencv"])
def test_more_objects_than_in_training_are_found_unrefined(fast, tmp_path, runtime):
    image, model = mosaic_for(replace(fast.model, head=replace(fast.model.head, density=0.0)), 4, 5)
    metadata = hdpm.export_onnx(model, tmp_path / "a.onnx", size=image.shape[1::-1])
    assert (metadata["max_objects"], metadata["refined_objects"]) == (100, 8)
    (boxes,), (scores,), (labels,) = RUNTIMES[runtime](tmp_path / "a.onnx", image)
    shown = scores >= np.take(metadata["thresholds"], labels)
    expected = model.predict(image, hdpm.DetectOptions())
    ious = box_iou(expected.xyxy, boxes[shown]) * (expected.class_id[:, None] == labels[shown])
    assert len(expected) > 30 and shown.sum() == pytest.approx(len(expected), abs=2)
    assert (ious.max(axis=1) < 0.75).sum() <= 2


def test_twice_the_objects_of_a_training_image_are_refined(fast):
    image, model = mosaic_for(fast.model, 4, 5)  # of scenes with two objects each
    graph = model.fixed_graph(image.shape[1::-1])
    assert 2 * 40 <= graph.refined < graph.max_boxes


def test_a_chosen_limit_and_a_frozen_backbone_refine_every_box(fast):
    graphs = fast.model.fixed_graph(SIZE, 60), replace(fast.model, tuned=None).fixed_graph(SIZE)
    assert [(graph.max_boxes, graph.refined) for graph in graphs] == [(60, 60), (100, 100)]


def test_a_crowd_is_found_whole_and_bfloat16_does_not_move_its_far_boxes(fast, tmp_path):
    image, model = mosaic_for(fast.model, 4, 13)  # with more than the usual 100 objects
    metadata = hdpm.export_onnx(model, tmp_path / "a.onnx", size=image.shape[1::-1])
    assert metadata["max_objects"] >= 2 * 104
    exact, rounded = (RUNTIMES[name](tmp_path / "a.onnx", image) for name in ("onnxruntime", "bfloat16"))
    boxes, moved = (outputs[0][outputs[1] > 0.5] for outputs in (exact, rounded))
    expected = model.predict(image, hdpm.DetectOptions(0.5)).xyxy
    assert len(expected) > 100 and len(boxes) == pytest.approx(len(expected), abs=2)
    assert np.median(box_iou(expected, boxes).max(axis=1)) > 0.97
    assert np.percentile(box_iou(boxes, moved).max(axis=1), 10) > 0.97


@pytest.mark.parametrize(("size", "most"), [((32, 32), None), ((32, 900), 1), (SIZE, 3000)])
def test_extreme_sizes_and_limits_still_run(fast, tmp_path, size, most):
    metadata = hdpm.export_onnx(fast.model, tmp_path / "a.onnx", size=size, max_objects=most)
    boxes, scores, _ = in_onnx_runtime(tmp_path / "a.onnx", cv2.resize(draw(100)[0], size))
    assert scores.shape == (1, metadata["rows"]) and metadata["max_objects"] <= (most or 100)
    assert np.isfinite(scores).all() and (boxes >= 0).all() and (boxes <= np.tile(size, 2) + 0.01).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--size", "640"], "WIDTHxHEIGHT"),
        (["--size", ""], "WIDTHxHEIGHT"),
        (["--size", "640.5x480"], "WIDTHxHEIGHT"),
        (["--size", "0x480"], "32 to 8192"),
        (["--size", "64000x480"], "32 to 8192"),
        (["--size", "640x480", "--max-objects", "0"], "from 1 to"),
        (["--max-objects", "10"], "Give a size"),
    ],
)
def test_a_refused_size_is_explained_and_nothing_is_written(tmp_path, capsys, options, cause):
    command = ["export", str(RELEASED / "run/model.hdpm"), "--out", str(tmp_path / "a.onnx"), *options]
    assert run_command(command) == 2
    assert cause in capsys.readouterr().err and not list(tmp_path.iterdir())


def test_opencv_refuses_the_file_of_any_size(fast, tmp_path):
    """Its integer products are right only in ONNX Runtime. Its sequences make OpenVINO refuse it too."""
    hdpm.export_onnx(fast.model, tmp_path / "a.onnx")
    assert "SequenceMap" in {node.op_type for node in onnx.load(tmp_path / "a.onnx").graph.node}
    with pytest.raises(cv2.error):
        network = cv2.dnn.readNetFromONNX(str(tmp_path / "a.onnx"))
        network.setInput(draw(100)[0])
        network.forward()


def test_the_manuals_example_tiles_a_mosaic_and_a_strip_takes_little_memory(fast, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hdpm.export_onnx(fast.model, "birds.onnx")
    scenes = {(SIZE[0] * (n % 3), SIZE[1] * (n // 3)): draw(100 + n) for n in range(6)}
    truth = np.vstack([boxes + corner * 2 for corner, (_, boxes) in scenes.items()])
    images = [image for image, _ in scenes.values()]
    Image.fromarray(np.vstack([np.hstack(images[:3]), np.hstack(images[3:])])).save("photo.jpg", "PNG")
    manual, names = (Path(__file__).parents[2] / "docs/guide/export.md").read_text("utf-8"), {}
    for example in manual.split("```python")[1:3]:
        exec(example.split("```")[0], names)
    ious = box_iou(truth, np.array([box for box, _, _ in names["found"]]))
    assert ((ious > 0.5).sum(axis=1) == 1).all()

    strip = np.zeros((2, 400_000, 3), np.uint8)  # a matrix of its columns by the input's would be 240 GB
    assert np.isfinite(names["session"].run(["scores"], {"image": strip})[0]).all()

import numpy as np
import pytest

import hdpm_core as hdpm
from hdpm_core.backbones.backbone import imagenet_normalised
from hdpm_core.backbones.mobilenet import BODY, STEM, Block, Layer, MobileNet, layers_graph, pretrained
from hdpm_core.backbones.weights import MOBILENET
from hdpm_core.base.onnx_graph import Graph, Session
from hdpm_core.data.images import crop
from tests.two_stage.shapes import CLASSES, draw

pytestmark = pytest.mark.usefixtures("weights")
IMAGENET_CATS = range(281, 286)


def test_under_its_own_classifier_it_knows_cats(shared):
    graph, tensors = Graph(), MOBILENET.tensors()
    image = imagenet_normalised(graph.input("pixels", np.uint8, ["height", "width", 3]))
    blocks = (*STEM, *BODY, Block("last", (Layer("4.0", 960),)))
    pooled = layers_graph(pretrained(blocks), image, blocks)["last"].GlobalAveragePool()
    norm = (tensors[f"norm_head.{part}"] for part in ("weight", "bias", "running_mean", "running_var"))
    hidden = pooled.Conv(tensors["conv_head.weight"]).BatchNormalization(*norm).Relu().Reshape([-1])
    classify = Session(
        graph, {"logits": hidden @ tensors["classifier.weight"].T + tensors["classifier.bias"]}
    )
    records = hdpm.open_dataset(shared / "data/voc-mini").training_images()
    cats = [(record, label) for record in records for label in record.labels if label.class_name == "cat"][
        :20
    ]
    cuts = (
        MobileNet().resize(crop(record.read(), label.box), 224 / label.box.area**0.5)
        for record, label in cats
    )
    top_fives = (classify(pixels=cut)[0].argsort()[-5:] for cut in cuts)
    assert sum(np.isin(top, IMAGENET_CATS).any() for top in top_fives) >= 14


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 8), (7, 5)])
def test_any_grid_of_tokens_has_both_maps(rows, columns):
    maps = MobileNet().feature_maps(np.resize(draw(0)[0], (16 * rows, 16 * columns, 3)))
    assert maps.tokens.shape == (rows, columns, MobileNet().channels[0])
    assert maps.cells.shape == (2 * rows, 2 * columns, MobileNet().channels[1])


@pytest.mark.parametrize("scale", [1.7, 0.8, 0.51, 0.45, 0.2, 0.09])
def test_an_export_resizes_as_the_product_does_and_noise_is_averaged(scale):
    image = np.random.default_rng(0).integers(0, 256, (641, 903, 3), np.uint8)
    resized = MobileNet().resize(image, scale)
    assert resized.std() < 2 * scale * image.std()
    for most_shrunk in (max(np.divide(image.shape, resized.shape)), 128):
        graph = Graph()
        size = graph.constant(np.array(resized.shape[1::-1], float))
        out = MobileNet().resized_graph(graph.input("image", np.float32, image.shape), size, most_shrunk)
        assert np.abs(Session(graph, {"out": out})(image=image.astype(np.float32))[0] - resized).max() < 2


def test_the_fast_detector_trains_and_is_reviewed(fast_run):
    run, dataset = fast_run, hdpm.open_dataset(fast_run.dataset_path)
    assert run.model.weights == run.settings.weights == (MOBILENET,)
    assert sorted(found.class_name for found in run.model.detect(draw(100)[0])) == list(CLASSES)
    assert min(accuracy.ap50_95 for accuracy in hdpm.evaluate(run.model, dataset).values()) > 70
    assert (
        hdpm.Queue(run, hdpm.gather_evidence(run, dataset)).ranked(dataset)[0].box.x0 == 39
    )  # the stray one

"""The backbone in bytes against the same in floats, and the mirror that spares it a pass."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from hdpm_core.backbones.quantisation import Bytes, Floats, quantised_columns
from hdpm_core.backbones.vit import PATCH, Windows, vit_tokens
from hdpm_core.backbones.weights import DINOV2
from hdpm_core.base.onnx_graph import Graph, Session, gpu_provider
from hdpm_core.two_stage.architecture import Architecture
from hdpm_core.two_stage.projection import Projection, mirrorer, projector

BACKBONE, CHANNELS = Architecture().backbone, Architecture().channels


def relative_error(actual, expected):
    return np.std(actual.astype(float) - expected) / np.std(expected - expected.mean(axis=(0, 1)))


def picture(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (7, 7, 3), np.uint8)
    turned = Image.fromarray(coarse).resize((300, 300), Image.NEAREST).rotate(17 * seed, Image.BICUBIC)
    return np.asarray(turned)[52:248, 52:248].copy()


def test_a_channel_far_larger_than_the_rest_does_not_drown_them():
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((1, 50, 64), np.float32), rng.standard_normal((64, 128), np.float32)
    x[..., 3], weights[3] = 200 * x[..., 3], weights[3] / 200
    graph = Graph()
    output = Bytes().linear(graph.input("x", np.float32, x.shape), weights, np.ones(128))
    assert relative_error(Session(graph, {"y": output})(x=x)[0], x @ weights + 1) < 0.05


def test_no_pair_of_byte_products_can_saturate_sixteen_bits():
    weights, _ = quantised_columns(np.random.default_rng(0).standard_cauchy((64, 32)))
    assert 2 * 255 * np.abs(weights.astype(int)).max() < 2**15


@pytest.mark.parametrize("pixels", [picture(1), np.full((28, 42, 3), 255, np.uint8)], ids=["blocks", "blank"])
def test_the_tokens_in_bytes_are_close_to_those_in_floats(weights, pixels):
    graph = Graph()
    tokens, _ = BACKBONE.graph(graph.input("pixels", np.uint8, pixels.shape), Floats())
    exact, actual = (
        Session(graph, {"tokens": tokens})(pixels=pixels)[0] * 1.0,
        BACKBONE.feature_maps(pixels).tokens * 1.0,
    )
    cosines = np.vecdot(exact, actual) / np.linalg.norm(exact, axis=2) / np.linalg.norm(actual, axis=2)
    assert cosines.mean() > 0.97
    assert cosines.min() > 0.8


def test_each_token_of_a_large_image_comes_from_the_window_in_which_it_is_most_central(weights):
    def tokens(pixels, most_tokens):
        graph = Graph()
        given = graph.input("pixels", np.float32, ["height", "width", 3])
        found = vit_tokens(DINOV2.tensors(), given, [1], Floats(), Windows(most_tokens))
        return Session(graph, {"tokens": found})(pixels=pixels)[0]

    pixels = np.random.default_rng(0).standard_normal((30 * PATCH, 61 * PATCH, 3), np.float32)
    joined = tokens(pixels, 1300)  # two windows of 16 rows, and three of 22 columns
    middle = tokens(pixels[14 * PATCH :, 19 * PATCH : 41 * PATCH].copy(), 1300)
    assert joined.shape[:2] == (30, 61)
    np.testing.assert_allclose(joined[15:, 21:40], middle[1:, 2:21], atol=1e-3)


def test_mirrored_maps_are_nearer_to_a_mirrored_pass_than_flipping_alone_is(weights):
    plain, mirrored = (
        [BACKBONE.feature_maps(picture(seed)[:, ::step]) for seed in range(1, 9)] for step in (1, -1)
    )

    def rows(images, index, step=1):
        return np.vstack([each[index][:, ::step].reshape(-1, each[index].shape[2]) for each in images[1:]])

    projections = [
        Projection.fit(rows(plain, index), channels, rows(plain, index, -1), rows(mirrored, index))
        for index, channels in enumerate(CHANNELS)
    ]
    unseen, truth = map(projector(projections), (plain[0], mirrored[0]))
    made = mirrorer(projections)(unseen)
    np.testing.assert_array_equal(made.pixels, truth.pixels)
    for index in (0, 1):
        assert relative_error(made[index], truth[index]) < relative_error(
            unseen[index][:, ::-1], truth[index]
        )


def test_a_gpu_provider_that_does_not_start_is_passed_over(monkeypatch, recwarn):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["DmlExecutionProvider"])
    assert gpu_provider.__wrapped__() is None

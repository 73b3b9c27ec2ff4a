"""Both detectors take the arrays that `to_rgb` takes."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hdpm_core as hdpm

FOLDER = Path(__file__).parent


@pytest.mark.parametrize(
    ("run", "photo"), [("version-4/run", "version-4/shapes/test/24.png"), ("run", "toys/test/28.png")]
)
def test_an_array_of_another_kind_gives_the_same_detections(weights, run, photo):
    model, image = hdpm.load_model(FOLDER / run / "model.hdpm"), hdpm.read_image(FOLDER / photo)

    def found(pixels):
        return [(each.box, each.score) for each in model.detect(pixels, min_score=0.02)]

    assert found(image / 255) == found(Image.fromarray(image).convert("RGBA")) == found(image) != []
    assert found(image[..., 1]) == found(np.dstack([image[..., 1]] * 3))
    with pytest.raises(hdpm.HdpmError, match="channels first"):
        model.predict(image.transpose(2, 0, 1), hdpm.DetectOptions())

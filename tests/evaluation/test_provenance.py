import shutil

from PIL import Image

from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import ImageRecord
from hdpm_core.data.images import read_header
from hdpm_core.evaluation.assessment import count_trained_on
from hdpm_core.model.tree import Sample


def test_a_copy_was_trained_on_and_a_picture_with_the_same_margins_was_not(tmp_path):
    for name, colour in (("trained", "red"), ("other", "blue")):
        picture = Image.new("RGB", (900, 900), "white")
        picture.paste(colour, (300, 300, 310, 310))
        picture.save(tmp_path / f"{name}.bmp")
    shutil.copy(tmp_path / "trained.bmp", tmp_path / "copy.bmp")
    samples = [Sample("trained", tmp_path / "trained.bmp", True, "0", Box(300, 300, 310, 310), False)]

    def count(name):
        path = tmp_path / f"{name}.bmp"
        record = ImageRecord(
            name, path, 900, 900, (), True, "test", fingerprint=read_header(path).fingerprint
        )
        return count_trained_on(samples, [record])

    assert (count("copy"), count("other")) == (1, 0)

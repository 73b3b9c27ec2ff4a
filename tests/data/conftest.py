import pytest

from tests.data.editing import DOG
from tests.data.making import CAT, add, write, write_image


@pytest.fixture
def pets(tmp_path):
    """Two labelled images and an unlabelled one, all for training."""
    add(tmp_path / "pets", "a", CAT, DOG)
    add(tmp_path / "pets", "b", CAT)
    write_image(tmp_path / "pets" / "JPEGImages" / "c.jpg")
    write(tmp_path / "pets" / "train.txt", "a\nb\nc\n")
    return tmp_path / "pets"

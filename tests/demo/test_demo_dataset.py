import shutil
from collections import Counter

import numpy as np
import pytest

from hdpm_core.base.errors import HdpmError
from hdpm_core.classic.vsn.network import SimilarityNetwork
from hdpm_core.data.images import crop
from hdpm_core.data.opening import open_dataset
from hdpm_core.demo.dataset import draw_demo
from hdpm_core.demo.fish import COMMON_VARIETY, VARIETIES
from hdpm_core.demo.shapes import Shape, oval, render


@pytest.fixture(scope="module")
def dataset(demo):
    return open_dataset(demo.folder)


def boxes_of(records):
    return [(record.name, label.key) for record in records for label in record.labels]


def test_it_opens_without_problems_and_every_box_is_accounted_for(demo, dataset):
    assert dataset.problems == ()
    assert list(dataset.class_counts()) == [demo.class_name]
    assert sorted(boxes_of(dataset.images)) == sorted([*demo.varieties, *demo.wrong])
    assert set(demo.photos) < {record.path for record in dataset.split("test")}


def test_training_has_a_common_look_rare_ones_wrong_boxes_and_empty_images(demo, dataset):
    records = dataset.split("train")
    counts = Counter(demo.varieties.get(box, "wrong") for box in boxes_of(records))
    assert counts.pop("wrong") == len(demo.wrong) == 5
    assert counts.keys() == VARIETIES.keys()
    assert counts.pop(COMMON_VARIETY) > sum(counts.values())
    assert sum(not record.labels for record in records) >= 20


def test_clusters_recover_the_planted_looks(demo, dataset):
    records = dataset.split("train")
    crops = [crop(record.read(), label.box) for record in records for label in record.labels]
    varieties = [demo.varieties.get(box) for box in boxes_of(records)]
    groups = SimilarityNetwork.build([picture.copy for picture in crops]).cluster(range(len(crops)))
    commonest = [Counter(varieties[box] for box in group).most_common(1)[0] for group in groups]
    assert sorted(variety for variety, _ in commonest) == sorted(VARIETIES)
    for variety, count in commonest:
        assert count >= 0.85 * varieties.count(variety)


def test_drawing_again_restores_lost_files_exactly_and_keeps_corrections(demo, tmp_path):
    folder = shutil.copytree(demo.folder, tmp_path / "demo")
    lost, corrected = folder / "JPEGImages/train-001.jpg", folder / "Annotations/train-001.xml"
    lost.unlink()
    corrected.write_text("<annotation/>")
    assert draw_demo(folder).varieties == demo.varieties
    assert lost.read_bytes() == (demo.folder / "JPEGImages/train-001.jpg").read_bytes()
    assert corrected.read_text() == "<annotation/>"


def test_another_seed_replaces_the_demo(demo, tmp_path):
    other = draw_demo(shutil.copytree(demo.folder, tmp_path / "demo"), seed=1)
    assert other.varieties != demo.varieties
    assert sorted(boxes_of(open_dataset(other.folder).images)) == sorted([*other.varieties, *other.wrong])


def test_a_folder_of_other_files_is_refused_untouched(tmp_path):
    (tmp_path / "mine.txt").touch()
    with pytest.raises(HdpmError, match="holds other files") as refusal:
        draw_demo(tmp_path)
    assert str(tmp_path) in str(refusal.value)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]


def test_a_sprite_fits_its_figure_so_that_boxes_are_tight():
    sprite = render([Shape(oval(3, -2, 2, 0.5), (200, 0, 0))], size=50)
    assert sprite.size == pytest.approx((100, 25), abs=1)
    assert np.asarray(sprite)[..., 3].sum() / 255 == pytest.approx(np.pi * 50 * 12.5, rel=0.03)

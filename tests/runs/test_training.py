import shutil
from dataclasses import replace

import numpy as np
import pytest

from hdpm_core.backbones.store import Store
from hdpm_core.base import workers
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.events import Notice
from hdpm_core.base.monitor import Monitor
from hdpm_core.classic.dpm.training.ablation import Stage
from hdpm_core.classic.features.cache import PyramidCache
from hdpm_core.classic.hierarchy.training_set import TrainingSet
from hdpm_core.classic.hierarchy.warm_start import can_warm_start
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Label
from hdpm_core.data.digests import content_digest
from hdpm_core.data.opening import open_dataset
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.model.events import NodeStarted
from hdpm_core.model.model_file import save_model
from hdpm_core.model.settings import Settings
from hdpm_core.model.tree import ROOT_ID
from hdpm_core.ops.boxes import box_iou
from hdpm_core.runs.run_folder import read_header
from hdpm_core.runs.training import train
from tests.runs.small import BETTER_SETTINGS, SETTINGS, model_bytes

ONE_DPM = replace(SETTINGS, max_depth=1)


def with_labels(dataset, change):
    return replace(
        dataset, images=tuple(replace(image, labels=tuple(change(image))) for image in dataset.images)
    )


def with_moved_boxes(dataset, count):
    chosen = [image.name for image in dataset.images if image.labels][:count]

    def move(image):
        for index, label in enumerate(image.labels):
            moved = index == 0 and image.name in chosen
            yield replace(label, box=Box(label.box.x0 + 2, *label.box[1:])) if moved else label

    return with_labels(dataset, move)


def test_the_model_does_not_depend_on_the_number_of_threads(small, unbroken, tmp_path):
    usual = workers.thread_count()
    workers.set_thread_count(1 if usual > 1 else 3)
    try:
        train(small, ["fish"], tmp_path, SETTINGS)
    finally:
        workers.set_thread_count(usual)
    assert model_bytes(tmp_path) == model_bytes(unbroken.folder)


def test_the_root_alone_is_the_model_of_depth_one(small, unbroken, tmp_path):
    train(small, ["fish"], tmp_path / "shallow", ONE_DPM)
    save_model(unbroken.model.root_only(), tmp_path / "model.hdpm")
    assert model_bytes(tmp_path) == model_bytes(tmp_path / "shallow")


def test_it_trains_where_every_image_holds_the_class(small, tmp_path):
    crowded = replace(small, images=tuple(image for image in small.images if image.labels))
    run = train(crowded, ["fish"], tmp_path, ONE_DPM)
    assert evaluate(run.model, small, "train")["fish"].ap > 60


def test_a_handful_of_boxes_trains_and_fewer_are_refused(small, tmp_path):
    single = tuple(image for image in small.images if len(image.labels) == 1)
    run = train(replace(small, images=single[:3]), ["fish"], tmp_path / "three", Settings(features="hog"))
    assert run.model.detect(single[0].read(), min_score=0.05)
    with pytest.raises(HdpmError, match=r"at least 3 boxes.*It has 2"):
        train(replace(small, images=single[:2]), ["fish"], tmp_path / "two", SETTINGS)
    assert not (tmp_path / "two").exists()


def with_only(small, box):
    few = replace(small, images=small.images[:5])
    return with_labels(few, lambda image: [Label("0", "fish", box)])


@pytest.mark.parametrize("box", [Box(30, 30, 40, 40), Box(5, 100, 315, 115), Box(0, 0, 320, 240)])
def test_boxes_of_any_shape_are_learnt(small, tmp_path, box):
    odd = with_only(small, box)
    found = train(odd, ["fish"], tmp_path, BETTER_SETTINGS).model.detect(odd.images[0].read(), min_score=0)
    assert box_iou(np.array([one.box for one in found]), np.array([box])).max() > 0.5


def test_boxes_too_small_to_learn_are_refused(small, tmp_path):
    with pytest.raises(HdpmError, match="too small to learn"):
        train(with_only(small, Box(10, 10, 13, 13)), ["fish"], tmp_path, SETTINGS)


def test_unboxed_objects_harm_little_more_than_ignored_ones(small, tmp_path):
    def ap(name, change):
        model = train(with_labels(small, change), ["fish"], tmp_path / name, ONE_DPM).model
        return evaluate(model, small, "train")["fish"].ap

    def is_missed(label):
        return label.box.x0 % 3 == 0

    unboxed = ap("unboxed", lambda image: [one for one in image.labels if not is_missed(one)])
    ignored = ap("ignored", lambda image: [replace(one, difficult=is_missed(one)) for one in image.labels])
    assert unboxed > 0.85 * ignored > 40


def test_images_labelled_only_in_the_editor_train(small, tmp_path):
    drawn = tuple(
        replace(image, labelled=False, complete_for=frozenset({"fish"})) for image in small.images[:6]
    )
    assert train(replace(small, images=drawn), ["fish"], tmp_path, ONE_DPM).model.detect(
        drawn[0].read(), min_score=0
    )


def test_a_class_that_the_split_lacks_does_not_block_the_others(small, unbroken):
    (fish,), told = unbroken.model.classes, []
    both = replace(unbroken.model, classes=(replace(fish, name="whale"), fish))
    assert list(evaluate(both, small, "train", Monitor(told.append))) == ["fish"]
    assert "whale" in told[0].message


def test_several_classes_go_into_one_model_whatever_their_names(small, tmp_path):
    names = ["../up", "<b>"]
    two = with_labels(
        small, lambda im: [replace(one, class_name=names[i % 2]) for i, one in enumerate(im.labels)]
    )
    run = train(two, names, tmp_path / "run", ONE_DPM)
    assert list(run.model.class_names) == list(run.trees) == names
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_broken_image_is_named_and_left_out(own_copy, tmp_path):
    dataset, told = open_dataset(own_copy), []
    broken = next(image for image in dataset.images if image.labels)
    broken.path.write_bytes(b"no picture")
    run = train(dataset, ["fish"], tmp_path / "run", ONE_DPM, Monitor(told.append))
    assert any(broken.path.name in event.message for event in told if isinstance(event, Notice))
    assert run.finished
    assert broken.name not in {sample.image for sample in run.trees["fish"].samples}


@pytest.mark.parametrize("what", ["settings", "labels"])
def test_changed_data_or_settings_never_reuse_or_replace_a_run_unasked(small, unbroken, tmp_path, what):
    folder = shutil.copytree(unbroken.folder, tmp_path / "run")
    (folder / "notes.txt").write_text("mine")
    dataset, settings = (small, ONE_DPM) if what == "settings" else (with_moved_boxes(small, 1), SETTINGS)
    with pytest.raises(HdpmError, match=what):
        train(dataset, ["fish"], folder, settings)
    assert model_bytes(folder) == model_bytes(unbroken.folder)
    train(dataset, ["fish"], folder, settings, overwrite=True)
    assert model_bytes(folder) != model_bytes(unbroken.folder)
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("name", ["thesis.txt", "run.json"])
def test_a_folder_of_other_files_is_never_used(small, tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(HdpmError, match="new or empty folder"):
        train(small, ["fish"], tmp_path, SETTINGS, overwrite=True)
    assert (tmp_path / name).read_text() == "{}"


def test_two_trainings_cannot_share_a_folder(small, tmp_path):
    def train_again(event):
        if isinstance(event, NodeStarted):
            train(small, ["fish"], tmp_path, SETTINGS)

    with pytest.raises(HdpmError, match="Another training"):
        train(small, ["fish"], tmp_path, SETTINGS, Monitor(train_again))


def test_training_again_keeps_the_tree_and_takes_in_the_corrections(small, unbroken, tmp_path):
    corrected, told, before = with_moved_boxes(small, 2), [], model_bytes(unbroken.folder)
    run = train(corrected, ["fish"], tmp_path, SETTINGS, Monitor(told.append), start_from=unbroken.folder)
    earlier, tree = unbroken.trees["fish"], run.trees["fish"]

    assert [sample.box for sample in tree.samples] == [
        one.box for image in corrected.images for one in image.labels
    ]
    assert list(tree.nodes) == list(earlier.nodes)
    for node in tree.nodes.values():
        if children := tree.children(node.id):
            assert sorted(i for child in children for i in child.members) == sorted(node.members)
    trained = [event.node_id for event in told if isinstance(event, NodeStarted)]
    assert ROOT_ID not in trained
    assert len(trained) < sum(node.trainable for node in tree.nodes.values())
    assert model_bytes(tmp_path) != before == model_bytes(unbroken.folder)
    assert read_header(tmp_path).parent == unbroken.folder


def test_training_again_with_nothing_corrected_gives_the_same_model(small, unbroken, tmp_path):
    train(small, ["fish"], tmp_path, SETTINGS, start_from=unbroken.folder)
    assert model_bytes(tmp_path) == model_bytes(unbroken.folder)


def test_a_node_with_many_corrections_trains_on_from_its_model(small, unbroken, tmp_path):
    told = []
    run = train(
        with_moved_boxes(small, 12),
        ["fish"],
        tmp_path,
        SETTINGS,
        Monitor(told.append),
        start_from=unbroken.folder,
    )
    assert ROOT_ID in [event.node_id for event in told if isinstance(event, NodeStarted)]
    assert set(run.trees["fish"].nodes[ROOT_ID].fit.sample_log["stage"]) == {Stage.PARTS}
    assert not any(node.needs_training for node in run.trees["fish"].nodes.values())


def with_a_training_image_in_test(dataset, tree):
    name = next(sample.image for sample in tree.samples if not sample.held_out)
    return replace(
        dataset, images=tuple(replace(i, split="test") if i.name == name else i for i in dataset.images)
    )


def test_an_image_without_the_class_that_has_left_is_not_carried_over(small, unbroken):
    tree, records = unbroken.trees["fish"], small.training_images()
    contents = {record.name: content_digest(record) for record in records}

    def carries_over(records):
        cache = PyramidCache(unbroken.model.backbone, Store(10**9))
        return can_warm_start(tree, TrainingSet.gather(records, contents, "fish", SETTINGS, cache, tree))

    gone = next(name for name in tree.other_images if contents[name] not in tree.validation_images)
    assert carries_over(records) and not carries_over([r for r in records if r.name != gone])


@pytest.mark.parametrize("change", ["many boxes", "the test split"])
def test_where_the_earlier_tree_will_not_do_training_again_is_afresh(small, unbroken, tmp_path, change):
    many = change == "many boxes"
    changed = (
        with_moved_boxes(small, 50) if many else with_a_training_image_in_test(small, unbroken.trees["fish"])
    )
    train(changed, ["fish"], tmp_path / "again", SETTINGS, start_from=unbroken.folder)
    train(changed, ["fish"], tmp_path / "fresh", SETTINGS)
    assert model_bytes(tmp_path / "again") == model_bytes(tmp_path / "fresh")


def test_a_full_tree_is_split_no_further(small, unbroken, tmp_path, monkeypatch):
    monkeypatch.setattr("hdpm_core.classic.hierarchy.growth.MOST_NODES", 1)
    tree = train(small, ["fish"], tmp_path, SETTINGS).trees["fish"]
    assert list(tree.nodes) == [ROOT_ID] and len(unbroken.trees["fish"].nodes) > 1

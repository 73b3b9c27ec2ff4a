"""While few images have boxes, training also learns from its own detections in the unlabelled ones."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import hdpm_core as hdpm
from hdpm_core.backbones.store import MemoryStore
from hdpm_core.backbones.weights import DINOV2, MOBILENET, RESNET18, SAM, Weights
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Dataset, ImageRecord, Label
from hdpm_core.data.targets import IGNORE
from hdpm_core.model.fitting import (
    Checkpoint,
    FitJob,
    FitState,
    TrainingData,
    training_weights,
    unlabelled_to_learn,
)
from hdpm_core.ops.boxes import box_iou
from hdpm_core.ops.detections import Detections
from hdpm_core.two_stage import progress
from hdpm_core.two_stage.data.preparation import prepare
from hdpm_core.two_stage.data.pseudo_labels import pseudo_labelled
from hdpm_core.two_stage.model import TwoStageModel
from hdpm_core.two_stage.recipe import PRESETS, DataRecipe, Schedule, SelfTrainingRecipe, TuningRecipe
from hdpm_core.two_stage.tuning import stage
from hdpm_core.two_stage.tuning.training import Tuner
from tests.data.making import annotation_xml, write
from tests.two_stage.shapes import CLASSES, SIZE, draw, write_shapes

LABELLED, ALL = 3, 24
SETTINGS = hdpm.Settings(
    "quick",
    data=DataRecipe(views=(), smallest_side=168),
    schedule=Schedule(fixed_steps=(120, 60)),
    self_training=SelfTrainingRecipe(unlabelled=(2, 4), steps=(10, 10)),
)


def record(name, split="train", group="", *, boxed=False, **fields):
    labels = (Label("0", "disc", Box(0, 0, 5, 5)),) * boxed
    return ImageRecord(name, name, 9, 9, labels, boxed, split, group=group or name, digest=name, **fields)


def chosen(images, settings=SETTINGS):
    return [image.name for image in unlabelled_to_learn(Dataset("root", tuple(images), ()), settings)]


def test_it_takes_no_test_image_nor_a_copy_of_one_and_prefers_different_scenes():
    images = [
        record("0", boxed=True),
        record("1", "test"),
        record("2", group="1"),
        record("3", ""),
        record("4", complete_for=frozenset({"disc"})),
        *(record(name, group="burst") for name in "5678"),
        record("9", "val"),
    ]
    assert chosen(images) == chosen(images[::-1]) == ["5", "9", "6", "7"]


def test_an_automatic_split_keeps_some_free_for_the_test_split():
    blank = [record(f"{n:04x}", split_is_automatic=True) for n in range(60)]
    assert len(chosen([record("l", boxed=True), *blank], hdpm.Settings())) == 40


def test_only_while_few_have_boxes_and_the_user_and_the_detector_want_it():
    blank, boxed = [record(f"b{n}") for n in range(9)], [record(f"l{n}", boxed=True) for n in range(99)]
    most = SETTINGS.recipe.self_training.most_labelled
    assert chosen(blank + boxed[:most]) and not chosen(blank + boxed[: most + 1])
    assert not chosen(blank[:1] + boxed[:2])
    assert not chosen([*blank, replace(boxed[0], width=900, height=900)])  # SAM cannot see so small an object
    few = Dataset("root", (*blank, *boxed[:2]), ())
    assert SAM in training_weights(few, SETTINGS)
    for settings in (replace(SETTINGS, unlabelled=False), hdpm.Settings(features="hog")):
        assert not chosen(few.images, settings) and SAM not in training_weights(few, settings)


@pytest.fixture
def photos(tmp_path, weights):
    folder = tmp_path / "photos"
    folder.mkdir()
    for number in range(ALL):
        image, boxes = draw(number)
        Image.fromarray(image).save(folder / f"{number}.png")
    for image in [each for each in hdpm.open_dataset(folder).images if each.split == "train"][:LABELLED]:
        boxes = zip(CLASSES, draw(int(image.path.stem))[1] + [1, 1, 0, 0], strict=True)
        write(image.path.with_suffix(".xml"), annotation_xml(*((n, *box) for n, box in boxes), size=SIZE))
    return hdpm.open_dataset(folder)


@pytest.mark.slow
def test_a_run_learns_from_them_remembers_them_and_labels_none(photos, tmp_path):
    names = {image.name for image in unlabelled_to_learn(photos, SETTINGS)}
    run = hdpm.train(photos, None, tmp_path / "run", SETTINGS)
    plain = hdpm.train(photos, None, tmp_path / "plain", replace(SETTINGS, unlabelled=False))
    ours, theirs = (each.model.head.refiner.parameters for each in (run, plain))
    assert any(not np.array_equal(ours[name], theirs[name]) for name in ours)
    assert len(names) == 4 and set(run.trees["disc"].other_images) == names
    assert run.trees["disc"].samples == plain.trees["disc"].samples
    reopened = hdpm.open_dataset(photos.root)
    assert reopened.class_counts() == dict.fromkeys(CLASSES, LABELLED)
    recorded = (photos.root / ".hdpm/split.jsonl").read_text()
    assert all(photos.image(name).digest in recorded for name in names)

    moved, events = min(names), []
    images = tuple(replace(each, split="test") if each.name == moved else each for each in photos.images)
    monitor = hdpm.Monitor(events.append)
    hdpm.train(
        replace(photos, images=images), None, tmp_path / "again", SETTINGS, monitor, start_from=run.folder
    )
    assert any("Training afresh" in getattr(event, "message", "") for event in events)


@pytest.mark.slow
def test_an_accurate_model_teaches_the_fast_one(photos, tmp_path, monkeypatch):
    usual, predict, finders, tuned_on = (
        hdpm.Settings(features="mobilenet").recipe,
        TwoStageModel.predict,
        [],
        [],
    )
    settings = hdpm.Settings(
        "quick",
        "mobilenet",
        data=replace(usual.data, smallest_side=160),
        schedule=Schedule(fixed_steps=(20, 20)),
        self_training=replace(usual.self_training, unlabelled=(2, 4), steps=(10, 10)),
        tuning=TuningRecipe(usual_steps=1, batch=1, canvas_side=6),
    )
    assert training_weights(photos, settings) == (MOBILENET, SAM, DINOV2, RESNET18)
    monkeypatch.setitem(PRESETS, "standard", SETTINGS.recipe)
    monkeypatch.setattr(TwoStageModel, "predict", lambda m, *rest: finders.append(m) or predict(m, *rest))
    monkeypatch.setattr(stage, "Tuner", lambda *given: tuned_on.extend(given[3]) or Tuner(*given))
    events = []
    run = hdpm.train(photos, None, tmp_path / "run", settings, hdpm.Monitor(events.append))
    assert {model.architecture.backbone.name for model in finders} == {"dinov2"}
    assert run.model.weights == (MOBILENET,) and len(tuned_on) == LABELLED + 4
    assert {image.views[0].maps.tokens.shape[-1] for image in tuned_on} == {usual.architecture.channels[0]}
    shown = [event.state.model for event in events if isinstance(event, Checkpoint)]
    assert not any(model is finders[0] for model in shown)
    assert progress.TEACHER in {getattr(event, "task", "") for event in events}


@pytest.mark.slow
def test_without_sam_the_run_ends_well_and_says_so(photos, tmp_path, monkeypatch):
    def offline(weights, monitor):
        raise hdpm.HdpmError(f"There is no network. {weights.without}")

    SAM.file.unlink()
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(Weights, "_download", offline)
    events = []
    run = hdpm.train(photos, None, tmp_path / "run", SETTINGS, hdpm.Monitor(events.append))
    assert run.model.class_names == CLASSES and not run.header.classes_left
    notice = "The unlabelled images are not used. There is no network. Training goes on without it."
    assert hdpm.Notice(notice) in events


@pytest.mark.slow
def test_sure_boxes_move_to_their_outlines_and_doubts_are_no_background(photos, tmp_path, monkeypatch):
    model = hdpm.train(photos, None, tmp_path / "run", replace(SETTINGS, unlabelled=False)).model
    image = unlabelled_to_learn(photos, SETTINGS)[0]
    disc, square = draw(int(image.path.stem))[1].astype(float)
    rough, dismissed = disc + 3, [2, 60, 20, 80]
    found = Detections.of(
        [rough, dismissed, square, [90, 60, 110, 80]],
        [0.9, 0.9, 0.2, 0.05],
        [0, 0, 1, 1],
        class_names=CLASSES,
    )
    monkeypatch.setattr(TwoStageModel, "predict", lambda *_: found)
    image = replace(image, dismissed=(("disc", Box(*dismissed)),))
    data = TrainingData.of(photos.training_images(), CLASSES, hdpm.Monitor(), [image])
    job = FitJob(data, SETTINGS, hdpm.Monitor(), MemoryStore(), FitState(), FitState(), False, None)

    (guessed,) = pseudo_labelled(job, prepare(job, data.records, CLASSES, model.scale), model, model)
    assert guessed.classes.tolist() == [0, IGNORE]
    assert guessed.complete.tolist() == [True, False]  # it is sure of no square, so it must be missing them
    boxes = guessed.views[0].boxes * np.tile(SIZE / guessed.views[0].extent, 2)
    before, after = box_iou(np.array([rough, boxes[0]]), disc[None])[:, 0]
    assert after > before + 0.12
    np.testing.assert_allclose(boxes[1], square, atol=1e-3)


@pytest.mark.slow
def test_a_class_of_a_single_box_is_trained_and_found(tmp_path, weights):
    dataset = write_shapes(tmp_path / "shapes")
    first, *others = dataset.training_images()[:9]
    lacking = (
        replace(each, labels=each.labels[:1], started_classes=frozenset({"square"})) for each in others
    )
    run = hdpm.train(replace(dataset, images=(first, *lacking)), None, tmp_path / "run", SETTINGS)
    assert len(run.trees["square"].samples) == 1 and hdpm.evaluate(run.model, dataset)["square"].ap50 > 50

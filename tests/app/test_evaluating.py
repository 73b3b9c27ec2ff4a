from dataclasses import replace

import pytest
from PIL import Image

from hdpm_app.state.workspace import Page
from hdpm_app.widgets import dialogs
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Label
from hdpm_core.data.opening import open_dataset
from hdpm_core.detector.sliding_window import SlidingWindowModel
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.io.model_file import save_model


@pytest.fixture
def page(user, trained):
    user.open(trained.folder)
    user.go_to("Evaluate")
    user.wait_until_idle()
    return user.window.evaluate


def compare_with(user, page, path, monkeypatch):
    monkeypatch.setattr(dialogs, "ask_model_file", lambda _: path)
    menu = page.compare.menu()
    menu.aboutToShow.emit()
    next(each for each in menu.actions() if each.text() == "A model file…").trigger()
    user.wait_until_idle()


def test_the_page_gives_the_ap_that_the_command_gives(page, trained):
    curve = evaluate(trained.model, open_dataset(trained.dataset_path))["fish"]
    assert page.figures.headline.text() == f"AP {curve.ap:.1f} for fish on the test split"
    assert page.figures.plot.lines[0].curve.ap == pytest.approx(curve.ap)
    assert not page.figures.warning.isVisible()


def test_each_test_ap_says_how_many_images_have_a_near_copy_in_training(user, trained, reef):
    lists = reef / "ImageSets/Main"
    source, target = ((lists / f"{split}.txt").read_text().split()[0] for split in ("train", "test"))
    Image.open(reef / f"JPEGImages/{source}.jpg").save(reef / f"JPEGImages/{target}.jpg", quality=60)
    user.open(reef)
    user.workspace.training.show(trained)
    user.go_to("Train")
    user.click(user.window.train.header.test)
    user.wait_until_idle()
    user.go_to("Evaluate")
    user.wait_until_idle()
    for text in (user.window.train.header.detail, user.window.evaluate.figures.warning):
        assert "1 of 6 test images has a near-copy in training" in text.text()


def test_figures_on_training_images_come_with_a_warning(user, page):
    user.pick(page.splits, "train")
    user.wait_until_idle()
    assert "train split" in page.figures.headline.text() and "too high" in page.figures.warning.text()


def test_correct_a_miss_and_see_it_go_without_a_new_search(user, page, monkeypatch):
    monkeypatch.setattr(SlidingWindowModel, "predict_by_node", None)
    before, image, box = len(page.false_negatives.mistakes), "test-001", Box(1, 1, 12, 200)
    labelling = user.workspace.editing.labelling(image)
    user.workspace.editing.apply("new box", {image: labelling.adding(Label("new", "fish", box))})
    user.wait_until_idle()
    user.click_row(page.false_negatives.grid, [each.box for each in page.false_negatives.mistakes].index(box))
    assert user.window.page == Page.DATASET
    user.press("Del")
    assert box not in user.boxes(image)
    user.go_to("Evaluate")
    user.wait_until_idle()
    assert len(page.false_negatives.mistakes) == before


def test_open_a_false_alarm_with_the_keyboard(user, page):
    for image in user.workspace.dataset.split("test")[1:]:
        for label in image.labels:
            user.workspace.editing.delete(image.name, label.key)
    user.wait_until_idle()
    wanted, worst = [], page.false_positives.mistakes[0]
    user.workspace.edit_wanted.connect(lambda *place: wanted.append(place))
    page.false_positives.grid.setFocus()
    user.press("Home", "Return")
    assert wanted == [(worst.image.name, worst.box)] and worst.cause == "no label here"


def test_compare_with_a_model_that_sees_only_huge_objects(user, page, trained, tmp_path, monkeypatch):
    (fish,) = trained.model.classes
    worse = replace(
        trained.model, classes=(replace(fish, name="Fish", scale=replace(fish.scale, largest=0.4)),)
    )
    save_model(worse, tmp_path / "worse.hdpm")
    compare_with(user, page, tmp_path / "worse.hdpm", monkeypatch)
    own, other = (evaluate(each, user.workspace.dataset).popitem()[1].ap for each in (trained.model, worse))
    assert own > other and f"Over the other: {own - other:+.1f} AP" in page.figures.verdict.text()
    assert page.figures.plot.lines[-1].curve.ap == pytest.approx(other)


def test_a_rival_without_the_class_leaves_the_figures(user, page, trained, tmp_path, monkeypatch):
    save_model(
        replace(trained.model, classes=(replace(trained.model.classes[0], name="cat"),)), tmp_path / "c"
    )
    compare_with(user, page, tmp_path / "c", monkeypatch)
    assert page.figures.isVisible() and "no class 'fish'" in page.figures.warning.text()


def test_write_the_report(user, page, tmp_path, monkeypatch):
    monkeypatch.setattr(SlidingWindowModel, "predict_by_node", None)
    monkeypatch.setattr(dialogs, "ask_where_to_save", lambda *_: tmp_path / "run.html")
    user.click(page.report)
    user.wait_until_idle()
    assert f"AP {user.workspace.evaluating.assessment.curve.ap:.1f}" in (tmp_path / "run.html").read_text(
        "utf-8"
    )


def test_the_page_says_what_it_lacks(user, trained, pets, tmp_path):
    advice = user.window.evaluate.stack
    user.go_to("Evaluate")
    assert advice.title.text() == "No model yet"
    save_model(trained.model, tmp_path / "fish.hdpm")
    for path, words in ((tmp_path / "fish.hdpm", "labelled images"), (pets, "no class 'fish'")):
        user.open(path)
        user.go_to("Evaluate")
        user.wait_until_idle()
        assert words in advice.advice.text()

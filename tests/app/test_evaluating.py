from dataclasses import replace

import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QUrl

from hdpm_app.state import tasks
from hdpm_app.state.workspace import Page
from hdpm_app.views.evaluate import advice
from hdpm_app.widgets import dialogs
from hdpm_core.classic.model import SlidingWindowModel
from hdpm_core.data.boxes import Box, iou
from hdpm_core.data.dataset import Label
from hdpm_core.evaluation.advice import REMEDIES, Advice, Grade
from hdpm_core.evaluation.learning_curve import LearningCurve, Point
from hdpm_core.evaluation.outcomes import Cause
from hdpm_core.evaluation.scoring import evaluate, mean_aps
from hdpm_core.metrics.bootstrap import Gain
from hdpm_core.model.model_file import load_model, save_model
from tests.review.shapes import DROPPED_IN_TEST, cross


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


@pytest.fixture
def both(user, shapes_run):
    """The results of a run of two classes that may be changed. One cross of its test split has no label."""
    user.open(shapes_run)
    user.go_to("Evaluate")
    user.wait_until_idle()
    return user.window.evaluate.results


def table(results):
    items = map(results.table.topLevelItem, range(results.table.topLevelItemCount()))
    return [[item.text(place) for place in range(item.columnCount())] for item in items]


def test_the_page_opens_on_all_classes_with_the_figures_of_the_api(user, both):
    found = evaluate(user.workspace.training.model, user.workspace.dataset)
    assert both.headline.title.text() == "mAP50 {:.1f}   mAP50:95 {:.1f}".format(*mean_aps(found))
    assert both.table.currentItem().text(0) == "All classes"
    for name, *figures in table(both)[1:]:
        assert figures[:3] == [
            str(found[name].positives),
            f"{found[name].ap50:.1f}",
            f"{found[name].ap50_95:.1f}",
        ]


def test_sort_by_a_heading_and_look_at_every_view_of_a_class(user, both):
    header, orders = both.table.header(), []
    for _ in range(2):
        user.click(header.viewport(), QPoint(20, 8))
        orders.append([row[0] for row in table(both)])
    assert sorted(orders) == [["All classes", "cross", "ring"], ["All classes", "ring", "cross"]]
    for row in (0, orders[-1].index("ring")):
        user.click_row(both.table, row)
        for tab in both.tabs.values():
            user.click(tab)
    assert both.curves.plot.lines[0].title == "ring"
    user.click(both.tabs[both.recall])
    user.click_row(both.recall.list, 0)
    assert both.recall.bars[0].figure.endswith(f"of {len(both.examples.examples)}")


def test_a_cell_opens_an_unlabelled_object_and_one_key_labels_it_unless_it_is_for_testing(
    user, both, monkeypatch
):
    monkeypatch.setattr(SlidingWindowModel, "predict_by_node", None)
    user.workspace.detecting.set_threshold(["cross"], 0.5)
    user.click(both.tabs[both.confusion])
    matrix = both.confusion.table
    cell = matrix.model().index(2, both.snapshot.diagnosis.class_names.index("cross"))
    user.click(matrix.viewport(), matrix.visualRect(cell).center())
    assert cell.data() == "1" and [each.image.name for each in both.examples.examples] == [DROPPED_IN_TEST]
    user.click_row(both.examples.grid, 0)
    user.press("L")
    assert not user.workspace.editing.done and "inflate" in user.window.messages.texts()[-1]
    monkeypatch.setattr("hdpm_app.views.evaluate.example_grid.takes_proposals", lambda _: True)
    user.press("L", "L")
    user.wait_until_idle()
    (label,) = (e for e in user.workspace.dataset.image(DROPPED_IN_TEST).labels if e.class_name == "cross")
    assert iou(label.box, cross(DROPPED_IN_TEST)) > 0.7 and user.window.page == Page.EVALUATE
    assert both.snapshot.evaluation.mean_aps[0] == 100 and not both.examples.examples


def test_advice_to_label_more_leads_to_adding_photos(user, both, monkeypatch):
    asked = []
    monkeypatch.setattr(dialogs, "ask_what_to_add", asked.append)
    for cause in (Cause.LOOSE_BOX, Cause.MISSED):
        found = [Advice(name, Grade.FAIR, (), cause, (REMEDIES[cause],)) for name in ("ring", "cross")]
        monkeypatch.setattr(advice, "advise", lambda *_, found=found: found)
        both.advice.show_snapshot(both.snapshot)
        assert ('href="photos"' in both.advice.toHtml()) == (cause == Cause.MISSED)
        assert both.advice.toPlainText().count(f"{REMEDIES[cause]} For ring, cross.") == 1
    both.advice.anchorClicked.emit(QUrl("class-1"))
    assert both.snapshot.class_name == "cross" and both.examples.heading.text().startswith("Missed: cross")
    both.advice.anchorClicked.emit(QUrl("photos"))
    assert len(asked) == 1


def test_the_key_adds_no_second_label_to_an_object_that_is_found(user, both):
    user.click(both.examples.views["True positives"])
    user.click_row(both.examples.grid, 0)
    user.press("L")
    assert not user.workspace.editing.done and not both.examples.add.isEnabled()


def test_set_one_threshold_save_it_and_take_it_back(user, both, shapes_run, monkeypatch):
    monkeypatch.setattr(SlidingWindowModel, "predict_by_node", None)
    trained = load_model(shapes_run).thresholds
    user.click_row(both.table, row := [each[0] for each in table(both)].index("ring"))
    both.threshold.slider.setFocus()
    user.press("Home", "End")
    assert table(both)[row][4:] == ["–", "0%", "100%"] and load_model(shapes_run).thresholds == trained
    user.click(both.threshold.save)
    user.wait_until_idle()
    for holder in (load_model(shapes_run), user.workspace.training.model, user.workspace.detecting):
        assert holder.thresholds == trained | {"ring": 1}
    assert both.isVisible() and not both.threshold.save.isEnabled()
    user.click(both.threshold.reset)
    user.click(both.threshold.save)
    user.wait_until_idle()
    assert load_model(shapes_run).thresholds == trained


def test_the_learning_curve_is_measured_only_when_asked(user, both, monkeypatch):
    curve = LearningCurve((Point(0.5, 10, 40.0), Point(1, 20, 60.0)), Gain(20, 12, 28))
    asked = []
    monkeypatch.setattr(tasks, "learning_curves", lambda *a: asked.append(a) or {None: curve})
    user.click(both.tabs[both.learning])
    assert not asked
    user.click(both.learning.start)
    user.wait_until_idle()
    assert asked[0][2] == user.workspace.training.settings and "should help" in both.learning.words.text()
    assert both.learning.plot.lines[0].points.tolist() == [[10, 40], [20, 60]]


def test_unfinished_test_images_are_named_in_the_advice_and_searched_by_detect(user, trained, reef):
    names = (reef / "ImageSets/Main/test.txt").read_text().split()
    for name in names[1:]:
        (reef / f"Annotations/{name}.xml").unlink()
    user.open(reef)
    user.workspace.training.show(trained)
    user.go_to("Evaluate")
    user.wait_until_idle()
    words = user.window.evaluate.results.advice.toPlainText()
    assert words.startswith(f"{len(names) - 1} unfinished test images") and "learning curve" not in words
    user.go_to("Detect")
    user.click(user.window.detect.test_images)
    assert sorted(photo.path.stem for photo in user.workspace.detecting.photos) == sorted(names)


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
    for text in (user.window.train.header.detail, user.window.evaluate.results.headline.warning):
        assert "1 of 6 test images has a near-copy in training" in text.text()


def test_figures_on_training_images_come_with_a_warning(user, page):
    user.pick(page.splits, "train")
    user.wait_until_idle()
    assert (
        "train split" in page.results.headline.facts.text()
        and "too high" in page.results.headline.warning.text()
    )


def test_correct_a_miss_and_see_it_go_without_a_new_search(user, page, monkeypatch):
    monkeypatch.setattr(SlidingWindowModel, "predict_by_node", None)
    misses = page.results.examples
    user.click(misses.views["False negatives"])
    before, image, box = len(misses.examples), "test-001", Box(1, 1, 12, 200)
    labelling = user.workspace.editing.labelling(image)
    user.workspace.editing.apply("new box", {image: labelling.adding(Label("new", "fish", box))})
    user.wait_until_idle()
    user.click_row(misses.grid, [each.label for each in misses.examples].index(box))
    user.click(misses.edit)
    assert user.window.page == Page.DATASET
    user.press("Del")
    assert box not in user.boxes(image)
    user.go_to("Evaluate")
    user.wait_until_idle()
    assert len(misses.examples) == before


def test_open_a_false_positive_with_the_keyboard(user, page):
    for image in user.workspace.dataset.split("test")[1:]:
        for label in image.labels:
            user.delete_box(image.name, label.key)
    user.wait_until_idle()
    wanted, worst = [], page.results.examples.examples[0]
    user.workspace.edit_wanted.connect(lambda *place: wanted.append(place))
    page.results.examples.grid.setFocus()
    user.press("Home", "Return")
    assert wanted == [(worst.image.name, worst.box)] and worst.caption == "no label here"


def test_compare_with_a_model_that_sees_only_huge_objects(user, page, trained, tmp_path, monkeypatch):
    (fish,) = trained.model.classes
    worse = replace(
        trained.model, classes=(replace(fish, name="Fish", scale=replace(fish.scale, largest=0.4)),)
    )
    save_model(worse, tmp_path / "worse.hdpm")
    compare_with(user, page, tmp_path / "worse.hdpm", monkeypatch)
    own, other = (evaluate(each, user.workspace.dataset).popitem()[1].ap for each in (trained.model, worse))
    assert (
        own > other and f"Difference for fish: {own - other:+.1f} AP" in page.results.headline.verdict.text()
    )
    user.click(page.results.tabs[page.results.curves])
    line, curve = page.results.curves.plot.lines[-1], evaluate(worse, user.workspace.dataset).popitem()[1]
    assert line.title == "The other model" and line.points == pytest.approx(curve.outline)


def test_a_rival_without_the_class_leaves_the_figures(user, page, trained, tmp_path, monkeypatch):
    save_model(
        replace(trained.model, classes=(replace(trained.model.classes[0], name="cat"),)), tmp_path / "c"
    )
    compare_with(user, page, tmp_path / "c", monkeypatch)
    assert page.results.isVisible() and "no class 'cat'" in page.results.headline.warning.text()


@pytest.mark.usefixtures("brief_box_head")
def test_write_the_report(user, page, tmp_path, monkeypatch):
    monkeypatch.setattr(SlidingWindowModel, "predict_by_node", None)
    monkeypatch.setattr(dialogs, "ask_where_to_save", lambda *_: tmp_path / "run.html")
    user.click(page.report)
    user.wait_until_idle()
    headline = "mAP50 {:.1f}, mAP50:95 {:.1f}".format(*user.workspace.evaluating.evaluation.mean_aps)
    assert headline in (tmp_path / "run.html").read_text("utf-8")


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


def test_opening_a_run_from_here_starts_no_evaluation(user, trained):
    user.go_to("Evaluate")
    user.open(trained.folder)
    assert user.window.train.isVisible() and user.workspace.evaluating.question is None

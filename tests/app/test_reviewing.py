from dataclasses import replace
from types import SimpleNamespace

import pytest
from PIL import Image
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from hdpm_app.state.review_items import RankedItems
from hdpm_app.state.workspace import Page
from hdpm_app.views.review.thumbnails import caption
from hdpm_core.data.boxes import iou
from hdpm_core.data.editing.verdicts import Verdict
from hdpm_core.data.opening import open_dataset
from hdpm_core.review.gathering import load_evidence
from hdpm_core.review.queue import Queue
from hdpm_core.runs.run_folder import load_run, read_header
from tests.review.shapes import DOUBLED, DROPPED, DROPPED_IN_TEST, RELABELLED, SHIFTED, STRAY, cross, ring

PLANTED = (STRAY, SHIFTED, RELABELLED, DROPPED, DOUBLED, DROPPED_IN_TEST)


@pytest.fixture
def page(user):
    return user.window.review


def listed(page):
    return [item.case.image for item in page.listing.items]


def waiting(page):
    return [item.case.image for item in page.listing.items if item.is_open]


def item_of(page, image):
    return page.listing.items[listed(page).index(image)]


def marks(page, item):
    return [badge.text for badge in page.listing.describe(page.listing.items.index(item)).badges]


def labels(user, image):
    return user.workspace.dataset.image(image).labels


def click_tile(user, row, held=Qt.KeyboardModifier.NoModifier):
    page = user.window.review
    index = page.grid.model().index(row, 0)
    page.grid.scrollTo(index)
    QTest.mouseClick(
        page.grid.viewport(), Qt.MouseButton.LeftButton, held, page.grid.visualRect(index).center()
    )
    user.wait_for(lambda: page.editor.canvas.ready)


def look_at(user, image):
    click_tile(user, listed(user.window.review).index(image))


def judge(user, key):
    user.wait_for(lambda: user.window.review.editor.canvas.ready)
    user.press(key)


def is_right(user, image):
    found = sorted(labels(user, image), key=lambda label: label.class_name)
    return [label.class_name for label in found] == ["cross", "ring"] and all(
        iou(label.box, box) > 0.8 for label, box in zip(found, (cross(image), ring(image)), strict=True)
    )


def test_step_through_the_queue_worst_first_and_change_nothing(reviewer, page, shapes_run):
    run = load_run(shapes_run)
    suspects = Queue(run, load_evidence(run, reviewer.workspace.dataset)).ranked(reviewer.workspace.dataset)
    assert listed(page) == [each.image for each in suspects]
    for suspect in suspects:
        canvas, explanation = page.editor.canvas, page.bench.explanation
        assert (page.editor.image_name, canvas.spot or canvas.selected.box) == (suspect.image, suspect.box)
        assert explanation.reason.text().splitlines()[0] == suspect.reason
        assert suspect.kind.capitalize() in explanation.heading.text()
        shown = [explanation.typical.describe(row).picture.box for row in range(explanation.typical.count())]
        assert shown == [sample.box for sample in suspect.typical[:4]] != []
        reviewer.press("D")
    reviewer.press("A")
    assert page.listing.current.case == suspects[-2] and not reviewer.workspace.editing.done


def test_accepting_does_what_is_proposed_and_goes_on(reviewer, page):
    promised, buttons = {}, page.bench.verdicts.buttons.values()
    at_first = [(each.text(), each.geometry()) for each in buttons]
    while (item := page.listing.current) is not None:
        promised[item.case.image] = page.bench.explanation.fix.text().removeprefix("Proposed fix: ")
        assert [(each.text(), each.geometry()) for each in buttons] == at_first
        judge(reviewer, "Y" if item.case.image in PLANTED[:-1] else "K")
    assert {image: promised[image] for image in PLANTED} == {
        STRAY: "delete the box",
        SHIFTED: "move the box",
        RELABELLED: "change the class to ring",
        DROPPED: "add the box",
        DOUBLED: "delete the box",
        DROPPED_IN_TEST: "",
    }
    assert all(is_right(reviewer, image) for image in PLANTED[:-1])
    assert page.stack.title.text() == "All checked"
    steps = len(reviewer.workspace.editing.done)
    reviewer.press("Space", "Del")
    assert reviewer.window.page == Page.REVIEW and len(reviewer.workspace.editing.done) == steps
    reviewer.press("A")
    assert page.editor.image_name == list(promised)[-1]


@pytest.mark.parametrize(
    ("key", "flag", "mark"),
    [
        ("K", "kept", "kept"),
        ("X", "difficult", "difficult"),
        ("E", "excluded", "excluded"),
        ("Del", "", "deleted"),
    ],
)
def test_one_key_gives_a_verdict_and_undo_brings_the_item_back(reviewer, page, key, flag, mark):
    look_at(reviewer, SHIFTED)
    before, label, item = labels(reviewer, SHIFTED), page.editor.canvas.selected, page.listing.current
    reviewer.press(key)
    after = [each for each in labels(reviewer, SHIFTED) if each.box == label.box]
    assert [getattr(each, flag) for each in after] == ([True] if flag else [])
    assert marks(page, item) == [mark] and page.listing.current is not item
    reviewer.press("Ctrl+Z")
    assert labels(reviewer, SHIFTED) == before and marks(page, item) == []
    assert page.editor.canvas.selected == label and len(page.editor.canvas.proposals) == 1


@pytest.mark.parametrize(("key", "mark", "added"), [("N", "dismissed", []), ("E", "excluded", [True])])
def test_a_missing_box_is_dismissed_or_added_as_excluded(reviewer, page, key, mark, added):
    look_at(reviewer, DROPPED)
    reviewer.press(key)
    assert [label.excluded for label in labels(reviewer, DROPPED) if label.class_name == "ring"] == added
    assert marks(page, item_of(page, DROPPED)) == [mark]


@pytest.mark.parametrize("log_odds", [-2.5, 50])
def test_an_object_that_loses_its_only_box_is_raised_at_its_rank(reviewer, page, monkeypatch, log_odds):
    in_image = Queue.in_image
    monkeypatch.setattr(Queue, "in_image", lambda *a: [replace(e, log_odds=log_odds) for e in in_image(*a)])
    following = listed(page)[listed(page).index(SHIFTED) + 1]
    look_at(reviewer, SHIFTED)
    reviewer.press("Del")
    assert page.editor.image_name == (SHIFTED if log_odds > 0 else following)
    click_tile(
        reviewer, next(n for n, e in enumerate(page.listing.items) if e.is_open and e.case.image == SHIFTED)
    )
    reviewer.press("Y")
    assert is_right(reviewer, SHIFTED)


def test_space_accepts_however_unlikely_the_mistake_and_next_changes_nothing(reviewer, page):
    item = item_of(page, STRAY)
    item.case = replace(item.case, log_odds=-2)
    look_at(reviewer, STRAY)
    reviewer.click(page.bench.verdicts.next)
    assert page.listing.current is not item and not reviewer.workspace.editing.done
    look_at(reviewer, STRAY)
    reviewer.press("Space")
    assert is_right(reviewer, STRAY)


def test_the_photo_around_an_item_is_not_dimmed(reviewer, page):
    look_at(reviewer, SHIFTED)
    canvas = page.editor.canvas
    marked = canvas.grab().toImage()
    reviewer.press("H")
    bare = canvas.grab().toImage()
    points = [(x, y) for x in range(0, bare.width(), 9) for y in range(0, bare.height(), 9)]
    assert 0 < sum(marked.pixel(*at) != bare.pixel(*at) for at in points) < len(points) / 15


def test_verdicts_last_through_saving_and_into_another_day(reviewer, page, start, shapes_run):
    everything = listed(page)
    for image, verdict in ((STRAY, Verdict.KEEP), (DROPPED, Verdict.KEEP), (SHIFTED, Verdict.ACCEPT)):
        look_at(reviewer, image)
        reviewer.click(page.bench.verdicts.buttons[verdict])
    reviewer.press("Ctrl+S")
    reviewer.wait_until_idle()
    assert listed(page) == everything
    reviewer.quit()
    later = start()
    later.open(shapes_run)
    later.go_to("Review")
    later.wait_until_idle()
    assert listed(later.window.review) == [e for e in everything if e not in (STRAY, DROPPED, SHIFTED)]


def test_several_thumbnails_are_treated_as_one_step(reviewer, page):
    images, everything = (STRAY, SHIFTED, DROPPED), listed(page)
    look_at(reviewer, images[0])
    room = page.grid.size()
    for image in images[1:]:
        click_tile(reviewer, everything.index(image), Qt.KeyboardModifier.ControlModifier)
    assert "all 3 selected" in page.bench.explanation.fix.text()
    assert page.grid.size() == room
    reviewer.press("Y")
    assert all(is_right(reviewer, image) for image in images)
    assert waiting(page) == [image for image in everything if image not in images]
    reviewer.press("Ctrl+Z")
    assert waiting(page) == everything and not reviewer.workspace.dataset.edited_images
    assert {item.case.image for item in page.listing.selected()} == set(images)


def test_select_several_by_keyboard_and_leave_earlier_verdicts_alone(reviewer, page):
    everything = listed(page)
    reviewer.press("Shift+D", "Shift+D", "Shift+A", "K")
    assert waiting(page) == everything[2:] and page.listing.current.case.image == everything[2]
    kept = [labels(reviewer, image) for image in everything[:2]]
    reviewer.press("Ctrl+A", "X")
    assert set(waiting(page)) <= {DROPPED_IN_TEST}  # a test image takes no box of the model
    assert [labels(reviewer, image) for image in everything[:2]] == kept


def test_correct_a_box_by_hand_in_several_strokes_then_go_on(reviewer, page):
    look_at(reviewer, SHIFTED)
    canvas = page.editor.canvas
    box, view = canvas.selected.box, (canvas.scale, canvas.origin)
    reviewer.drag(canvas, (box.x1, box.y1), (box.x1 - 16, box.y1 - 20))
    reviewer.drag(canvas, (box.x0, box.y0), (box.x0 - 16, box.y0 - 20))
    assert (canvas.scale, canvas.origin) == view and canvas.former_box == box and not canvas.proposals
    assert is_right(reviewer, SHIFTED) and marks(page, item_of(page, SHIFTED)) == ["corrected"]
    reviewer.press("Space")
    assert page.editor.image_name != SHIFTED and len(reviewer.workspace.editing.done) == 2


def test_adjust_a_proposed_box_with_the_arrow_keys(reviewer, page):
    look_at(reviewer, DROPPED)
    box = page.editor.canvas.selected.box
    page.editor.canvas.setFocus()
    reviewer.press("Right", "Right")
    moved = (box.x0 + 2, box.y0, box.x1 + 2, box.y1)
    assert tuple(labels(reviewer, DROPPED)[-1].box) == pytest.approx(moved, abs=0.5)
    assert marks(page, item_of(page, DROPPED)) == ["added"]


def test_del_takes_the_box_that_is_selected_even_if_it_is_not_the_item(reviewer, page):
    look_at(reviewer, STRAY)
    stray, x, y = page.editor.canvas.selected, *cross(STRAY)[:2]
    reviewer.press("Ctrl+F")
    reviewer.drag(page.editor.canvas, (x + 30, y + 30), (x + 30, y + 30))
    reviewer.press("Del")
    assert reviewer.boxes(STRAY) == [ring(STRAY), stray.box] and page.editor.image_name == STRAY


def test_del_on_a_proposed_correction_spares_the_label(reviewer, page):
    look_at(reviewer, SHIFTED)
    before = reviewer.boxes(SHIFTED)
    x, y = ring(SHIFTED).x0 + 5, ring(SHIFTED).y0 + 8
    reviewer.drag(page.editor.canvas, (x, y), (x, y))
    reviewer.press("Del")
    assert reviewer.boxes(SHIFTED) == before and marks(page, item_of(page, SHIFTED)) == ["kept"]


def test_a_held_key_judges_one_item(reviewer, page):
    judge(reviewer, "K")
    reviewer.wait_for(lambda: page.editor.canvas.ready)
    repeat = QKeyEvent(QEvent.Type.KeyPress, Qt.Key.Key_K, Qt.KeyboardModifier.NoModifier, "k", True)
    QApplication.sendEvent(QApplication.focusWidget(), repeat)
    assert len(reviewer.workspace.editing.done) == 1
    reviewer.press("K")
    assert len(reviewer.workspace.editing.done) == 2


def test_filter_by_kind_and_class_and_undo_past_a_filter(reviewer, page):
    look_at(reviewer, STRAY)
    reviewer.press("K")
    reviewer.pick(page.listing.kinds, "Missing box")
    assert {DROPPED, DROPPED_IN_TEST} <= set(listed(page)) and SHIFTED not in listed(page)
    reviewer.pick(page.listing.classes, "cross")
    assert listed(page) == [DROPPED_IN_TEST]
    judge(reviewer, "K")
    assert page.show_all.isVisible()
    reviewer.press("Ctrl+Z", "Ctrl+Z")
    assert page.editor.image_name == STRAY and set(PLANTED) <= set(waiting(page))


def test_stop_the_check_and_take_it_up_again(user, page, shapes_run):
    (shapes_run / "audit.zip").unlink()
    user.open(shapes_run)
    user.go_to("Review")
    user.wait_for(lambda: page.activity.words.text().startswith("Checking the ring boxes"))
    user.click(page.activity.cancel)
    user.wait_until_idle()
    user.go_to("Train")
    user.go_to("Review")
    assert not page.activity.isVisible() and not listed(page)
    user.click(page.check)
    stray = labels(user, STRAY)[-1]
    user.delete_box(STRAY, stray.key)  # while the check runs
    user.wait_until_idle()
    assert set(waiting(page)) & set(PLANTED) == set(PLANTED) - {STRAY}


def test_see_what_a_node_ablated_and_judge_it(reviewer, page):
    tree = reviewer.workspace.tree
    reviewer.click(page.listing.outliers)
    ablated = {
        (tree.samples[index].image, tree.samples[index].box) for index in tree.nodes["root"].fit.ablated
    }
    assert (
        {(item.case.image, item.case.box) for item in page.listing.items if item.case.ablated}
        == ablated
        != set()
    )
    first, second = page.listing.items[:2]
    judge(reviewer, "Space")
    assert page.listing.current is second and not reviewer.workspace.editing.done
    judge(reviewer, "E")
    assert [label.box for label in labels(reviewer, second.case.image) if label.excluded] == [second.case.box]
    assert first.is_open and not second.is_open


def test_undo_leads_back_to_the_queue_from_the_ablated_boxes(reviewer, page):
    look_at(reviewer, DROPPED)
    reviewer.press("Space")
    reviewer.click(page.listing.outliers)
    reviewer.press("Ctrl+Z")
    assert reviewer.window.page == Page.REVIEW and page.listing.shows_queue
    assert page.editor.image_name == DROPPED and page.editor.canvas.proposals


def test_after_saving_and_reopening_no_neighbour_takes_a_deleted_box_s_place(reviewer, page, shapes_run):
    reviewer.click(page.listing.outliers)
    row, case = next(
        (row, item.case)
        for row, item in enumerate(page.listing.items)
        if labels(reviewer, item.case.image)[-1].box != item.case.box
    )
    before = listed(page)
    click_tile(reviewer, row)
    reviewer.press("Del", "Ctrl+S")
    reviewer.wait_until_idle()

    for file in reviewer.workspace.dataset.root.glob(".hdpm/edits/*"):
        file.unlink()  # so that the labels get new keys
    reviewer.open(shapes_run)
    assert case.label_key in [label.key for label in labels(reviewer, case.image)]
    reviewer.go_to("Review")
    assert listed(page) == before[:row] + before[row + 1 :]


def test_train_again_makes_a_new_run_without_the_deleted_box(reviewer, page, shapes_run):
    training, before = reviewer.workspace.training, reviewer.workspace.tree.samples
    look_at(reviewer, STRAY)
    stray = page.editor.canvas.selected.box
    reviewer.press("Del")
    reviewer.click(page.train_again)
    assert reviewer.window.page == Page.TRAIN
    reviewer.wait_until_idle()
    boxes = {(sample.image, sample.box) for sample in training.trees["ring"].samples}
    assert boxes == {(sample.image, sample.box) for sample in before} - {(STRAY, stray)}
    assert read_header(training.folder).parent == shapes_run and training.finished

    reviewer.click(reviewer.window.train.header.anew)
    reviewer.click(reviewer.window.train.setup.train)
    reviewer.wait_for(lambda: reviewer.workspace.tree)
    assert read_header(training.folder).parent is None


def test_space_presses_the_button_that_has_the_keyboard(reviewer, page):
    look_at(reviewer, STRAY)
    item, keep = page.listing.current, page.bench.verdicts.buttons[Verdict.KEEP]
    while not keep.hasFocus():
        reviewer.press("F6")
    reviewer.press("Space")
    assert marks(page, item) == ["kept"]


def test_training_again_is_offered_once_there_is_a_correction(reviewer, page):
    reviewer.wait_until_idle()
    assert not page.train_again.isEnabled()
    look_at(reviewer, DROPPED)
    judge(reviewer, "Space")
    assert page.train_again.isEnabled()


def test_the_queue_outlives_photos_that_are_added_or_gone(reviewer, page, tmp_path):
    workspace, before = reviewer.workspace, waiting(page)
    workspace.dataset.image(STRAY).path.unlink()
    Image.effect_noise((160, 120), 60).save(new := tmp_path / "a new one.png")  # sorts before the others
    workspace.add_photos([new])
    reviewer.wait_until_idle()
    assert "a new one" in workspace.dataset and STRAY not in workspace.dataset
    assert waiting(page) == [image for image in before if image != STRAY]


def test_a_test_image_is_pointed_at_but_takes_no_box_of_the_model(reviewer, page):
    for key in ("Y", "Space", "X", "E"):
        look_at(reviewer, DROPPED_IN_TEST)
        canvas = page.editor.canvas
        assert not canvas.proposals and iou(canvas.spot, cross(DROPPED_IN_TEST)) > 0.5
        reviewer.press(key)
        assert [label.class_name for label in labels(reviewer, DROPPED_IN_TEST)] == ["ring"]
    look_at(reviewer, DROPPED_IN_TEST)
    reviewer.press("W")
    reviewer.workspace.choose_class("cross")
    reviewer.drag(canvas, cross(DROPPED_IN_TEST)[:2], cross(DROPPED_IN_TEST)[2:])
    assert is_right(reviewer, DROPPED_IN_TEST) and DROPPED_IN_TEST not in waiting(page)


def test_every_verdict_fits_its_button_and_a_test_image_is_pointed_out(reviewer, page):
    for image in PLANTED:
        look_at(reviewer, image)
        for each in page.bench.verdicts.buttons.values():
            assert each.sizeHint().width() <= each.width(), each.text()
        assert ("test image" in page.bench.explanation.reason.text()) == (image == DROPPED_IN_TEST)
    item = item_of(page, RELABELLED)
    item = replace(item, case=replace(item.case, class_name="no-helmet", proposed_class="WIDE HELMET" * 2))
    assert caption(item).startswith("→ WIDE")


def test_the_items_of_images_that_are_examined_later_join_the_queue(checked_shapes):
    dataset = open_dataset(checked_shapes.dataset_path)
    queue = Queue(checked_shapes, load_evidence(checked_shapes, dataset))
    training = SimpleNamespace(
        ranked=lambda _: [e for e in queue.ranked(dataset) if e.image != DROPPED_IN_TEST]
    )
    items = RankedItems(training, dataset)
    before = list(items.all)
    items.take_in(RankedItems(queue, dataset))
    assert [item.case for item in items.all] == queue.ranked(dataset)
    assert set(before) < set(items.all)

from dataclasses import replace
from pathlib import Path

from hdpm_app.state.tracing import trace
from hdpm_app.state.workspace import Page
from hdpm_core.data.boxes import Box
from hdpm_core.data.dataset import Label
from hdpm_core.hierarchy.tree import Sample
from hdpm_core.review.outliers import rank_outliers
from hdpm_core.runs.folder import read_header

LEFT_CAT, RIGHT_CAT = Box(0, 0, 100, 100), Box(30, 0, 130, 100)
SAMPLES = [
    Sample("a", Path("a.png"), True, str(key), box, False) for key, box in enumerate((LEFT_CAT, RIGHT_CAT))
]


def marks(page, row):
    return [badge.text for badge in page.describe(row).badges]


def test_step_through_the_outliers_worst_first(reviewer, trained):
    page, outliers = reviewer.window.review, rank_outliers(trained.trees["fish"])
    assert page.grid.count() == len(outliers)
    for key, outlier in (("A", outliers[0]), ("D", outliers[1]), ("A", outliers[0]), ("Space", outliers[1])):
        reviewer.press(key)
        assert (page.editor.image_name, page.editor.canvas.selected.box) == (
            outlier.sample.image,
            outlier.sample.box,
        )
        assert page.reason.text() == outlier.reason
    assert marks(page, 0) == ["looks right"] and page.typical.count() > 0


def test_corrected_outliers_are_marked_until_undone(reviewer):
    page = reviewer.window.review
    box = page.editor.canvas.selected.box
    reviewer.drag(page.editor.canvas, (box.x1, box.y1), (box.x1 - 15, box.y1 - 12))
    reviewer.click_row(page.grid, 1)
    reviewer.wait_for(lambda: page.editor.canvas.ready)
    reviewer.press("Del")
    assert (marks(page, 0), marks(page, 1)) == (["edited"], ["deleted"])
    reviewer.press("Ctrl+Z", "Ctrl+Z")
    assert (marks(page, 0), marks(page, 1)) == ([], [])
    assert reviewer.window.page == Page.REVIEW and page.editor.canvas.selected.box == box


def test_after_saving_and_reopening_no_neighbour_takes_a_deleted_box_s_place(
    reviewer, trained, restore_reef, tmp_path, monkeypatch
):
    page, dataset = reviewer.window.review, reviewer.workspace.dataset
    row, sample = next(
        (row, each.sample)
        for row, each in enumerate(reviewer.workspace.reviewing.outliers)
        if dataset.image(each.sample.image).labels[-1].box != each.sample.box
    )
    reviewer.click_row(page.grid, row)
    reviewer.wait_for(lambda: page.editor.canvas.ready)
    reviewer.press("Del", "Ctrl+S")
    reviewer.wait_until_idle()
    survivors = reviewer.boxes(sample.image)

    monkeypatch.setenv("HDPM_DATA_DIR", str(tmp_path / "elsewhere"))  # where the labels get new keys
    reviewer.open(trained.folder)
    assert sample.label_key in [label.key for label in reviewer.workspace.dataset.image(sample.image).labels]
    reviewer.go_to("Review")
    reviewer.wait_until_idle()
    reviewer.click_row(page.grid, row)
    reviewer.wait_for(lambda: page.editor.canvas.ready)
    reviewer.press("Del")
    assert marks(page, row) == ["deleted"] and reviewer.boxes(sample.image) == survivors


def test_train_again_makes_a_new_run_without_the_deleted_box(reviewer, trained):
    training, deleted = reviewer.workspace.training, reviewer.workspace.reviewing.outliers[0].sample
    reviewer.press("Del")
    reviewer.click(reviewer.window.review.train_again)
    reviewer.wait_for(lambda: reviewer.workspace.tree)
    boxes = {(sample.image, sample.box) for sample in reviewer.workspace.tree.samples}
    assert boxes == {(each.image, each.box) for each in trained.trees["fish"].samples if each != deleted}
    assert reviewer.window.page == Page.TRAIN
    assert training.folder != trained.folder and training.settings == trained.settings
    reviewer.wait_until_idle()
    assert read_header(training.folder).parent == trained.folder and training.finished
    assert f"Starting from the tree in {trained.folder}." in training.notices

    reviewer.click(reviewer.window.train.header.anew)
    reviewer.wait_for(lambda: reviewer.workspace.tree)
    assert read_header(training.folder).parent is None


def test_a_stale_key_does_not_lead_to_an_overlapping_neighbour():
    assert trace(SAMPLES, [Label("0", "cat", RIGHT_CAT)], "cat") == {SAMPLES[1]: "0"}


def test_a_moved_box_is_traced_under_a_new_key():
    labels = [Label("0", "cat", RIGHT_CAT), Label("1", "cat", Box(5, 10, 95, 110))]
    assert trace(SAMPLES, labels, "cat") == {SAMPLES[0]: "1", SAMPLES[1]: "0"}


def test_a_box_that_training_never_saw_is_not_taken_for_a_sample():
    neighbour = Label("0", "cat", RIGHT_CAT)
    for label in (replace(neighbour, difficult=True), replace(neighbour, class_name="dog")):
        assert trace(SAMPLES[:1], [label], "cat") == {}

from hdpm_app.state import tasks
from hdpm_core.evaluation.scoring import evaluate
from hdpm_core.metrics.bootstrap import Gain
from hdpm_core.review.comparison import BeforeAndAfter


def test_an_edit_marks_the_model_as_older_until_it_is_undone(user, trained):
    user.open(trained.folder)
    banner, mark = user.window.train.banner, user.window.toolbar.outdated
    assert not banner.isVisible() and not mark.isVisible()
    sample = user.workspace.tree.samples[0]
    user.delete_box(sample.image, sample.label_key)
    user.wait_for(mark.isVisible)
    assert banner.isVisible() and "older than your edits" in banner.words.text()
    user.press("Ctrl+Z")
    user.wait_for(lambda: not mark.isVisible())


def test_train_again_and_read_the_ap_before_and_after(user, trained, monkeypatch):
    def compare_until_skipped(_before, _after, _dataset, monitor):
        monitor.stop.wait()
        monitor.check()

    user.open(trained.folder)
    banner = user.window.train.banner
    sample = next(each for each in user.workspace.tree.samples if each.held_out)
    user.delete_box(sample.image, sample.label_key)
    user.wait_for(banner.again.isVisible)
    with monkeypatch.context() as patch:  # or the comparison could end before the click
        patch.setattr(tasks, "compare_runs", compare_until_skipped)
        user.click(banner.again)
        user.wait_for(banner.skip.isVisible)
        user.click(banner.skip)
    user.click(banner.compare)
    user.wait_until_idle()
    run, dataset = user.workspace.training.run, user.workspace.dataset
    before, after = (evaluate(each.model, dataset)["fish"].ap50 for each in (trained, run))
    assert f"Test AP50 {before:.1f} before your corrections, {after:.1f} after" in banner.words.text()
    assert user.window.train.queue.list.item(0).text() == f"fish\nTest AP50 {after:.1f}\nwas {before:.1f}"
    assert not banner.again.isVisible() and not user.window.toolbar.outdated.isVisible()

    icons = set()
    for change, words in (
        (BeforeAndAfter(31, 24, Gain(-7, -15, 2), 20, 40, True), "may be chance (95%"),
        (BeforeAndAfter(60, 83, Gain(23, 9, 30), 20, 40, True), "a clear gain"),
        (BeforeAndAfter(50, 100, Gain(50, 50, 50), 1, 2, True), "may be chance, with only 2 boxes"),
    ):
        user.workspace.corrections.gains = {"fish": change, None: change}
        user.workspace.corrections.changed.emit()
        icons.add(user.window.train.queue.list.item(0).icon().cacheKey())
        assert words in banner.words.text()
    assert len(icons) == 3

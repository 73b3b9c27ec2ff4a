from hdpm_app.state import tasks
from hdpm_core.review.comparison import compare_runs


def test_an_edit_marks_the_model_as_older_until_it_is_undone(user, trained):
    user.open(trained.folder)
    banner, mark = user.window.train.banner, user.window.toolbar.outdated
    assert not banner.isVisible() and not mark.isVisible()
    sample = user.workspace.tree.samples[0]
    user.workspace.editing.delete(sample.image, sample.label_key)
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
    user.workspace.editing.delete(sample.image, sample.label_key)
    user.wait_for(banner.again.isVisible)
    with monkeypatch.context() as patch:  # or the comparison could end before the click
        patch.setattr(tasks, "compare_runs", compare_until_skipped)
        user.click(banner.again)
        user.wait_for(banner.skip.isVisible)
        user.click(banner.skip)
    user.click(banner.compare)
    user.wait_until_idle()
    gain = compare_runs(trained, user.workspace.training.run, user.workspace.dataset)["fish"]
    assert gain.boxes == sum(each.held_out for each in trained.trees["fish"].samples) - 1
    assert f"AP {gain.before:.1f} before your corrections, {gain.after:.1f} after" in banner.words.text()
    assert not banner.again.isVisible() and not user.window.toolbar.outdated.isVisible()

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QInputDialog

from hdpm_app.widgets import convert_dialog, dialogs
from hdpm_core.backbones.cache_space import cache_limit, pyramid_folder
from hdpm_core.data.formats.converting import convert_dataset
from hdpm_core.data.opening import open_dataset


def converter(user, pets):
    user.open(pets)
    user.choose_in_menu(user.window.commands.convert)
    return user.window.commands.convert_dialog


def test_see_limit_and_clear_the_feature_cache(user, tmp_path, monkeypatch):
    monkeypatch.setenv("HDPM_CACHE_DIR", str(tmp_path))
    pyramid_folder().mkdir()
    (pyramid_folder() / "one").write_bytes(bytes(20_000_000))
    dialog = user.window.commands.cache_dialog
    for key, limit in ((Qt.Key.Key_Escape, 10e9), (Qt.Key.Key_Return, 3e9)):
        user.choose_in_menu(user.window.commands.cache)
        user.wait_until_idle()
        assert (dialog.place.text(), dialog.used.text()) == (str(pyramid_folder()), "0.02 GB")
        assert dialog.limit.value() == 10
        user.type_over(dialog.limit, "3")
        QTest.keyClick(dialog.limit, key)
        user.wait_until_idle()
        assert cache_limit() == limit and not dialog.isVisible()
    user.choose_in_menu(user.window.commands.cache)
    user.wait_until_idle()
    user.click(dialog.clear)
    user.wait_until_idle()
    assert dialog.used.text() == "0.00 GB" and not list(pyramid_folder().iterdir())
    user.click(dialog.keep)


def test_save_offers_a_copy_of_a_format_that_is_only_read(user, pets):
    for file in pets.rglob("*.xml"):
        file.unlink()
    (pets / "labels.csv").write_text("filename,class,xmin,ymin,xmax,ymax\na.jpg,cat,40,40,100,90")
    user.open(pets)
    user.drag(user.window.dataset.editor.canvas, (70, 60), (70, 60))
    user.press("X")
    user.choose_in_menu(user.window.commands.save_edits)
    dialog = user.window.commands.convert_dialog
    assert dialog.isVisible() and "reads TensorFlow CSV files, but cannot" in dialog.report.toPlainText()
    assert not dialog.open_copy.isVisible()
    user.click(dialog.start)
    user.wait_until_idle()
    user.click(dialog.open_copy)
    user.wait_until_idle()
    copy = user.workspace.dataset
    assert (copy.root.name, copy.image("a").labels[0].difficult, copy.edited_images) == ("pets-voc", True, ())


def test_convert_with_edits_and_read_the_remarks(user, pets):
    user.open(pets)
    user.drag(user.window.dataset.editor.canvas, (70, 60), (70, 60))
    user.press("X")
    dialog = converter(user, pets)
    user.pick(dialog.format, "YOLO")
    user.click(dialog.start)
    assert dialog.bar.isVisible()
    user.wait_until_idle()
    copy = open_dataset(pets.with_name("pets-yolo"))
    assert copy.format == "yolo" and [each.difficult for each in copy.image("a").labels] == [True, False]
    report = dialog.report.toPlainText()
    assert "4 images and 5 boxes" in report and "YOLO cannot say which boxes are difficult" in report

    user.click(dialog.start)
    user.wait_until_idle()
    assert "pets-yolo exists already" in dialog.report.toPlainText()
    user.click(dialog.leave)
    assert not dialog.isVisible()


def test_stop_a_conversion(user, pets, monkeypatch):
    def endless(dataset, out, to, monitor):
        monitor.stop.wait()
        return convert_dataset(dataset, out, to, monitor)

    monkeypatch.setattr(convert_dialog, "convert_dataset", endless)
    dialog = converter(user, pets)
    user.click(dialog.start)
    user.click(dialog.leave)
    user.wait_until_idle()
    assert dialog.report.toPlainText().startswith("Stopped") and list(pets.parent.iterdir()) == [pets]
    user.click(dialog.leave)


@pytest.mark.parametrize(
    ("typed", "meant"), [("Cat", "Cat"), ("cat ", "cat"), ("DOG", "dog"), ("Owl", "Owl")]
)
def test_a_typed_class_takes_its_exact_spelling_first(monkeypatch, typed, meant):
    monkeypatch.setattr(QInputDialog, "getItem", lambda *_: (typed, True))
    assert dialogs.ask_class(None, ["cat", "Cat", "dog"], "dog") == meant

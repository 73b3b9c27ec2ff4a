from PySide6.QtCore import Qt

from hdpm_app.state import tasks
from hdpm_app.widgets import dialogs
from hdpm_core.model.model_file import save_model


def test_the_model_on_show_is_exported_and_hog_is_refused_at_once(user, trained, tmp_path, monkeypatch):
    commands, written = user.window.commands, []
    monkeypatch.setattr(dialogs, "ask_where_to_save", lambda _parent, _title, name: tmp_path / name)
    monkeypatch.setattr(tasks, "export_onnx", lambda *given, size: written.append((*given[:2], size)) or {})
    assert not commands.export_model.isEnabled()
    save_model(trained.model, tmp_path / "fish.hdpm")
    user.open(tmp_path / "fish.hdpm")
    assert commands.export_model.isEnabled() and not commands.export_run.isEnabled()
    commands.export_model.trigger()
    assert "choose “Accurate”" in user.read_error() and not written

    monkeypatch.setattr(type(trained.model), "exportable", True)  # spares training a real one
    user.go_to("Welcome")
    user.open(trained.folder)
    user.open(tmp_path / "fish.hdpm")
    dialog = commands.export_dialog
    for command, place in ((commands.export_model, "ONNX Runtime"), (commands.export_run, "OpenVINO")):
        command.trigger()
        dialog.place.setCurrentIndex(dialog.place.findText(place, Qt.MatchFlag.MatchStartsWith))
        assert dialog.sides[0].isVisible() == (place == "OpenVINO")
        dialog.sides[0].setValue(1280)
        dialog.sides[1].setValue(720)
        dialog.start.click()
        user.wait_until_idle()
    (opened, _, any_size), (of_run, path, size) = written
    assert (any_size, size) == (None, (1280, 720)) and path.name.endswith("-1280x720.onnx")
    assert opened is user.workspace.detecting.opened[1] and of_run is user.workspace.training.model

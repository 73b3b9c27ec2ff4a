from hdpm_app.state import tasks
from hdpm_app.widgets import dialogs
from hdpm_core.io.model_file import save_model


def test_an_opened_model_is_exported_and_a_hog_run_is_refused_at_once(
    user, trained, two_stage, weights, tmp_path, monkeypatch
):
    commands, written = user.window.commands, []
    monkeypatch.setattr(dialogs, "ask_where_to_save", lambda _parent, _title, name: tmp_path / name)
    monkeypatch.setattr(tasks, "export_onnx", lambda model, *_: written.append(model))
    assert not commands.export_model.isEnabled()
    save_model(two_stage.run.model, tmp_path / "shapes.hdpm")
    user.open(tmp_path / "shapes.hdpm")
    assert commands.export_model.isEnabled() and not commands.export_run.isEnabled()

    user.go_to("Welcome")
    user.open(trained.folder)
    commands.export_model.trigger()
    assert "choose “Pretrained”" in user.read_error() and not written
    user.open(tmp_path / "shapes.hdpm")
    commands.export_model.trigger()
    user.wait_until_idle()
    assert len(written) == 1 and written[0] is user.workspace.detecting.opened[1]

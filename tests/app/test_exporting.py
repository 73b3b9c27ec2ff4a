from hdpm_app.state import tasks
from hdpm_app.widgets import dialogs
from hdpm_core.model.model_file import save_model
from hdpm_core.two_stage import model as two_stage


def test_the_model_on_show_is_exported_and_hog_is_refused_at_once(user, trained, tmp_path, monkeypatch):
    commands, written = user.window.commands, []
    monkeypatch.setattr(dialogs, "ask_where_to_save", lambda _parent, _title, name: tmp_path / name)
    monkeypatch.setattr(tasks, "export_onnx", lambda model, *_: written.append(model))
    assert not commands.export_model.isEnabled()
    save_model(trained.model, tmp_path / "fish.hdpm")
    user.open(tmp_path / "fish.hdpm")
    assert commands.export_model.isEnabled() and not commands.export_run.isEnabled()
    commands.export_model.trigger()
    assert "choose “Accurate”" in user.read_error() and not written

    monkeypatch.setattr(two_stage, "TwoStageModel", type(trained.model))  # spares training a real one
    user.go_to("Welcome")
    user.open(trained.folder)
    user.open(tmp_path / "fish.hdpm")
    for command in (commands.export_model, commands.export_run):
        command.trigger()
        user.wait_until_idle()
    opened, of_run = written
    assert opened is user.workspace.detecting.opened[1] and of_run is user.workspace.training.model

from hdpm_core.backbones.weights import ALL_WEIGHTS, DINOV2, MOBILENET, RESNET18, SAM, missing
from hdpm_core.base.errors import Stopped
from hdpm_core.two_stage.detector import DETECTOR
from tests.data.making import contents
from tests.hub import folder_of


def test_the_weights_are_downloaded_once(hdpm, hub):
    hub.online = False
    hdpm("weights").assert_mistake("503 Service Unavailable", "--from", "--features hog", DINOV2.revision)
    hub.online = True
    assert [hdpm("weights").status for _ in range(2)] == [0, 0]
    assert DINOV2.ready and RESNET18.ready and not SAM.ready and hub.downloads == 2
    assert hdpm("weights", "--all").status == 0 and SAM.ready


def test_a_download_of_something_else_is_not_kept(hdpm, hub, monkeypatch):
    monkeypatch.setitem(vars(DINOV2), "digest", RESNET18.digest)
    hdpm("weights").assert_mistake("is not the", DINOV2.name)
    assert not DINOV2.ready


def test_one_folder_can_hold_every_network(hdpm, hub, tmp_path):
    folder_of(tmp_path / "dino")
    folder_of(tmp_path / "models--timm--resnet18" / "snapshots" / "abc", RESNET18.name)
    result = hdpm("weights", "--from", tmp_path)
    assert missing(ALL_WEIGHTS) == [SAM, MOBILENET] and f"{SAM.name} are not on this computer" in result.out


def test_the_weights_are_taken_from_the_right_folder_only(hdpm, hub, tmp_path):
    hdpm("weights", "--from", tmp_path / "absent").assert_mistake("absent", "not a folder")
    hdpm("weights", "--from", tmp_path).assert_mistake("no model.safetensors")
    hdpm("weights", "--from", folder_of(tmp_path / "other", "another")).assert_mistake("another model")
    assert not DINOV2.ready
    assert hdpm("weights", "--from", folder_of(tmp_path / "right")).status == 0
    assert DINOV2.ready and hub.downloads == 0


def test_a_failed_download_leaves_the_run_folder_alone(hdpm, hub, demo, tmp_path):
    hub.online = False
    result = hdpm("train", demo.folder, "--out", tmp_path / "run")
    assert result.status == 2 and "Cannot download" in result.err
    assert "hdpm weights --from" in result.err and "--features hog" in result.err
    assert not (tmp_path / "run").exists()


def test_damaged_weights_are_not_taken_for_damaged_images(hdpm, hub, demo, tmp_path, monkeypatch):
    def stop(*_, **__):
        raise Stopped

    command = ("train", demo.folder, "--out", tmp_path / "run")
    with monkeypatch.context() as patch:
        patch.setattr(type(DETECTOR), "fit", stop)
        assert hdpm(*command).status == 130
    hub.online, before = False, contents(tmp_path)
    for options in ((), ("--overwrite",)):
        DINOV2.file.write_bytes(b"the wights")
        result = hdpm(*command, *options)
        assert result.status == 2 and "was damaged" in result.err.splitlines()[-1]
        assert ".jpg" not in result.err and contents(tmp_path) == before

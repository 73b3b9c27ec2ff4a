from PIL import Image

from hdpm_app.views.detect.unfamiliar import UnfamiliarDialog
from hdpm_app.widgets import dialogs
from hdpm_core.data.boxes import Box
from hdpm_core.model.inference import Photo, Prediction
from hdpm_core.model.tree import ROOT_ID, UNFAMILIAR_ID
from hdpm_core.ops.detections import Detections

BOX, OTHER = Box(10, 10, 50, 50), Box(60, 10, 90, 40)


def test_one_key_makes_an_unfamiliar_object_a_negative_a_rare_look_or_a_new_class(
    user, pets, tmp_path, monkeypatch
):
    user.open(pets)
    detecting = user.workspace.detecting
    detecting.thresholds = {"cat": 0.4, "dog": 0.4}
    found = Detections.of([BOX, OTHER], [0.09, 0.9], 0, [UNFAMILIAR_ID, ROOT_ID], None, ("cat", "dog"))
    for number, name in enumerate(("rug", "sphynx", "fox")):
        Image.new("RGB", (100, 80), (200, 70 * number, 0)).save(path := tmp_path / f"{name}.png")
        detecting._take(Prediction(Photo(path), (100, 80), found[: 1 + (name == "fox")]))
    monkeypatch.setattr(dialogs, "ask_class", lambda *_: "fox")

    dialog = UnfamiliarDialog(user.window, user.workspace)
    dialog.open()
    dialog.activateWindow()
    user.wait_for(dialog.grid.hasFocus)
    assert dialog.grid.count() == 3
    user.press("N", "Y", "C")
    user.wait_until_idle()

    assert not detecting.unfamiliar  # so they are not asked about again
    dataset = user.workspace.dataset
    rug, sphynx, fox = (next(e for e in dataset.images if e.path.stem == n) for n in ("rug", "sphynx", "fox"))
    assert not rug.labels and rug.is_dismissed("cat", BOX) and rug in dataset.training_images()
    assert [[(e.class_name, e.box) for e in image.labels] for image in (sphynx, fox)] == [
        [("cat", BOX)],
        [("fox", BOX)],
    ]
    assert rug.is_complete_for("cat") and not fox.is_complete_for("cat")  # whose cat awaits an answer

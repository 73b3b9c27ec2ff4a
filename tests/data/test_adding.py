import cv2
import numpy as np
import pytest
from PIL import Image

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.boxes import Box
from hdpm_core.data.editing.adding import add_photos, bring_labels
from hdpm_core.data.editing.backups import backups_of
from hdpm_core.data.editing.editor import DatasetEditor
from hdpm_core.data.formats.converting import convert_dataset
from hdpm_core.data.near_copies.frames import distinct_frames
from hdpm_core.data.opening import open_dataset
from hdpm_core.data.video import open_video
from tests.app.user import write_pets
from tests.data.making import contents
from tests.videos import write_video


def scene(seed=0, size=(260, 340)):
    blobs = np.random.default_rng(seed).integers(30, 200, (size[0] // 20, size[1] // 20, 3), np.uint8)
    return cv2.resize(blobs, size[::-1], interpolation=cv2.INTER_CUBIC)


def photo(path, seed):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(scene(seed)).save(path)
    return path


@pytest.fixture
def pets(tmp_path):
    return write_pets(tmp_path / "pets")


def test_photos_are_copied_under_free_names_and_take_no_other_photos_labels(pets, tmp_path):
    (pets / "b.png").unlink()  # its annotation stays behind
    before = contents(pets)
    sources = [photo(tmp_path / "new" / name, seed) for seed, name in enumerate(("A.jpg", "b.png", "e.png"))]
    added = add_photos(open_dataset(pets), [tmp_path / "new"], Monitor())
    assert [path.name for path in added.new] == ["A-2.jpg", "b-2.png", "e.png"]
    assert [added.places[each].read_bytes() for each in sources] == [each.read_bytes() for each in sources]
    assert before.items() <= contents(pets).items() and not open_dataset(pets).image("b-2").labels


def test_known_photos_are_skipped_and_bad_ones_stop_nothing(pets, tmp_path):
    (broken := tmp_path / "broken.jpg").write_text("no picture")
    (film := tmp_path / "film.mp4").write_text("no film")
    twins = photo(tmp_path / "one.png", 1), photo(tmp_path / "two.png", 1)
    added = add_photos(open_dataset(pets), [film, broken, pets / "a.png", *twins], Monitor())
    assert added.new == [pets / "one.png"] and added.known == 2 and added.places[twins[1]] == pets / "one.png"
    assert "film.mp4" in added.faults[0] and "broken.jpg" in added.faults[1]


def test_photos_join_the_training_images(tmp_path):
    root = tmp_path / "split"
    for seed, name in enumerate(("train/a.png", "test/b.png", "test/c.png")):
        root.mkdir(exist_ok=True)
        photo(root / name, seed)
    add_photos(open_dataset(root), [photo(tmp_path / "new.png", 9)], Monitor())
    assert open_dataset(root).image("new").split == "train"


@pytest.mark.parametrize("form", ["voc", "coco", "yolo"])
def test_labels_come_along_from_any_layout(pets, tmp_path, form):
    source = write_pets(tmp_path / "source", {name: [("Dog", Box(8, 16, 80, 96))] for name in "xyz"})
    for seed, name in enumerate("xyz"):
        photo(source / f"{name}.png", seed)
    convert_dataset(open_dataset(source), tmp_path / form, form)
    added = add_photos(open_dataset(pets), list((tmp_path / form).rglob("x.png")), Monitor())
    bring_labels(DatasetEditor.open(pets), added, Monitor())
    image = open_dataset(pets).image("x")
    assert [(each.class_name, each.box) for each in image.labels] == [("dog", (8, 16, 80, 96))]
    assert image.complete_for == {"dog"} and not added.faults


def kept_frames(path, images):
    return [
        frame.number for frame in distinct_frames(open_video(write_video(path, images, rate=2)), Monitor())
    ]


def test_a_fixed_camera_gives_a_frame_for_each_thing_that_happens(tmp_path):
    def with_object(x):
        return cv2.circle(scene(), (x, 120), 16, (255, 255, 255), -1)

    images = [scene(), scene() + 12, with_object(80), with_object(80), with_object(200), scene(), scene(1)]
    assert kept_frames(tmp_path / "fixed.mp4", images) == [0, 2, 4, 6]


def test_a_shaking_camera_gives_one_frame_until_it_turns(tmp_path):
    wide = scene(size=(300, 600))
    corners = (10, 10), (19, 4), (2, 17), (15, 20), (200, 10)
    assert kept_frames(tmp_path / "hand.mp4", [wide[y : y + 260, x : x + 340] for x, y in corners]) == [0, 4]


def test_a_video_is_added_once(pets, tmp_path):
    video = write_video(tmp_path / "walk.mp4", [scene(0), scene(0), scene(1)], rate=2)
    added = add_photos(open_dataset(pets), [video], Monitor())
    assert [path.name for path in added.new] == ["walk-000000.jpg", "walk-000002.jpg"]
    assert add_photos(open_dataset(pets), [video], Monitor()).new == []


@pytest.mark.parametrize("line", ["{}", "./images/{}.png"])
def test_saving_lists_added_photos_as_their_neighbours_are(pets, tmp_path, line):
    for split, names in (("train", "ab"), ("trainval", "abc"), ("val", "c"), ("test", "d")):
        (pets / f"{split}.txt").write_bytes("\r\n".join(map(line.format, names)).encode())
    before = contents(pets)
    source = write_pets(tmp_path / "source", {"x": [("dog", Box(8, 16, 80, 96))]})
    added = add_photos(
        open_dataset(pets), [photo(source / "x.png", 5), photo(tmp_path / "bare.png", 6)], Monitor()
    )
    bring_labels(editor := DatasetEditor.open(pets), added, Monitor())
    assert editor.save().failed == ()
    after = {path: data for path, data in contents(pets).items() if path.suffix == ".txt"}
    assert {path.stem: data.removeprefix(before[path]).decode() for path, data in after.items()} == {
        **dict.fromkeys(("train", "trainval"), f"\r\n{line.format('x')}\r\n"),
        **dict.fromkeys(("val", "test"), ""),
    }
    assert open_dataset(pets).image("x").split == "train"
    editor.restored(backups_of(editor.dataset)[0])
    assert before.items() <= contents(pets).items()

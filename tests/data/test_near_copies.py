import shutil

import numpy as np
import pytest
from PIL import Image, ImageChops, ImageDraw, ImageEnhance, ImageOps

from hdpm_core.base.files import cache_folder
from hdpm_core.base.monitor import Monitor
from hdpm_core.data.near_copies import neighbours, search
from hdpm_core.data.opening import open_dataset
from tests.data.making import CAT, annotation_xml, noise, problems_of, splits, write

SIZE = (192, 144)
CHANGES = {
    "recompressed": lambda picture: picture,
    "smaller": lambda picture: picture.reduce(2),
    "brighter": lambda picture: ImageEnhance.Brightness(picture).enhance(1.3),
    "mirrored": ImageOps.mirror,
    "flipped": ImageOps.flip,
    "shifted": lambda picture: picture.crop((15, -7, SIZE[0] + 15, SIZE[1] - 7)),
    "cropped": lambda picture: picture.crop((14, 8, *SIZE)),
    "turned": lambda picture: picture.rotate(4, Image.Resampling.BILINEAR),
}


def photo(seed, size=SIZE):
    return noise(seed, (size[0] // 12, size[1] // 12)).resize(size, Image.Resampling.BICUBIC)


def save(root, name, picture, quality=90):
    path = write(root / f"{name}.xml", annotation_xml(CAT, size=picture.size)).with_name(
        f"{name.split('/')[-1]}.jpg"
    )
    picture.save(path, quality=quality)


def with_disc(picture, x, y, radius=8):
    ImageDraw.Draw(picture := picture.copy()).circle((x, y), radius, "white", "black", radius // 3)
    return picture


def groups(dataset):
    return sorted(sorted(image.name for image in group) for group in dataset.near_copies())


def test_each_kind_of_copy_joins_its_original_and_moves_nothing(tmp_path):
    """They have no labels, since the balance by class would rightly count the copies' boxes."""
    for seed in range(24):
        photo(seed).save(tmp_path / f"{seed}.jpg", quality=90)
    before = open_dataset(tmp_path)
    assert groups(before) == []

    for seed, (kind, change) in enumerate(CHANGES.items()):
        change(photo(seed)).save(tmp_path / f"{kind}.jpg", quality=40)
    after = open_dataset(tmp_path)
    assert groups(after) == [[f"{seed}", kind] for seed, kind in enumerate(CHANGES)]
    assert splits(after) == splits(before) | {kind: splits(before)[f"{n}"] for n, kind in enumerate(CHANGES)}


@pytest.mark.parametrize(("clips", "frames"), [(10, 4), (2, 34)])
@pytest.mark.parametrize("pan", [0, 1, 7])
def test_the_frames_of_a_clip_stay_on_one_side(tmp_path, clips, frames, pan):
    for clip in range(clips):
        scene = photo(clip, (440, 144))
        for frame in range(frames):
            view = scene.crop((pan * frame, 0, pan * frame + 192, 144))
            save(tmp_path, f"{clip}-{frame:02}", with_disc(view, 40 + 3 * frame, 70, 18))
    dataset = open_dataset(tmp_path)
    assert groups(dataset) == [[f"{clip}-{frame:02}" for frame in range(frames)] for clip in range(clips)]
    assert set(dataset.split_counts()) == {"train", "test"}
    assert dataset.leaked(dataset.images) == []


@pytest.mark.parametrize("radius", [3, 8])
def test_a_fixed_camera_s_photos_are_apart_but_their_copies_are_not(tmp_path, radius):
    pictures = [with_disc(photo(0), 30 + 26 * (n % 6), 28 + 22 * (n // 6), radius) for n in range(30)]
    for number, picture in enumerate(pictures):
        save(tmp_path, f"{number}", picture)
    save(tmp_path, "mirrored", ImageOps.mirror(pictures[7]), quality=60)
    save(tmp_path, "darker", ImageEnhance.Brightness(pictures[9]).enhance(0.8))
    assert groups(open_dataset(tmp_path)) == [["7", "mirrored"], ["9", "darker"]]


def test_one_long_video_is_cut_into_runs_and_that_is_said(tmp_path):
    scene = photo(0, (600, 144))
    for frame in range(48):
        save(tmp_path, f"{frame:02}", scene.crop((8 * frame, 0, 8 * frame + 192, 144)))
    dataset = open_dataset(tmp_path)
    assert "one long video" in problems_of(dataset, tmp_path)
    assert set(dataset.split_counts()) == {"train", "test"}
    assert 8 <= len({image.group for image in dataset.images}) <= 20


def test_bars_and_blank_pictures_make_no_copies(tmp_path):
    for seed in range(6):
        save(tmp_path, f"barred {seed}", ImageOps.expand(photo(seed).reduce(2), (0, 30), "black"))
        save(tmp_path, f"blank {seed}", Image.new("L", SIZE, 40 * seed))
    assert groups(open_dataset(tmp_path)) == []


def scratch(seed, angle):
    """One bright stripe on a faint texture of its own."""
    stripe = Image.new("L", (300, 300))
    ImageDraw.Draw(stripe).rectangle((115 + 6 * seed, 0, 125 + 6 * seed, 300), 130)
    stripe = stripe.rotate(angle, Image.Resampling.BILINEAR).crop((54, 78, 246, 222))
    return ImageChops.add(stripe, photo(seed).convert("L").point(lambda level: 60 + level // 16))


@pytest.mark.parametrize("angle", [0, 35, 90])
def test_unlike_textures_with_a_stripe_are_apart_but_their_copies_are_not(tmp_path, angle):
    for seed in range(10):
        save(tmp_path, f"{seed}", scratch(seed, angle))
    save(tmp_path, "mirrored", ImageOps.mirror(scratch(0, angle)), quality=70)
    assert groups(open_dataset(tmp_path)) == [["0", "mirrored"]]


def test_frames_of_one_horizon_stay_together_though_the_waves_have_changed(tmp_path):
    for seed in range(3):
        sea = photo(seed).convert("L").point(lambda level: 60 + level // 16)
        sea.paste(200, (0, 0, SIZE[0], 50))
        save(tmp_path, f"{seed}", ImageChops.add(sea, photo(9 + seed).convert("L").point(lambda v: v // 16)))
    assert groups(open_dataset(tmp_path)) == [["0", "1", "2"]]


def test_groups_that_an_earlier_method_cached_are_not_used(tmp_path, monkeypatch):
    for seed in range(2):
        save(tmp_path, f"{seed}", photo(seed))
    with monkeypatch.context() as earlier:
        earlier.setattr(search, "_VERSION", 1)
        earlier.setattr(search, "group_labels", lambda *_: (np.zeros(2, int), False))
        assert groups(open_dataset(tmp_path)) == [["0", "1"]]
    assert groups(open_dataset(tmp_path)) == []


def test_roboflow_s_names_join_copies_that_look_unalike(tmp_path):
    names = ["a", f"a_jpg.rf.{'1' * 32}", f"a_jpg.rf.{'2' * 32}_jpg.rf.{'3' * 32}", f"aa_jpg.rf.{'4' * 32}"]
    for seed, name in enumerate(names):
        save(tmp_path, name, photo(seed))
    assert groups(open_dataset(tmp_path)) == [names[:3]]


def test_a_declared_split_is_kept_and_its_leaks_are_counted(tmp_path):
    for name, seed in {"train/a": 0, "train/b": 1, "test/c": 2, "test/d": 3}.items():
        save(tmp_path, name, photo(seed))
    save(tmp_path, "test/copy", ImageOps.mirror(photo(0)))
    dataset = open_dataset(tmp_path)
    assert dataset.split_counts() == {"train": 2, "test": 3}
    assert groups(dataset) == [["a", "copy"]]
    assert dataset.split_remarks(dataset.split("test")) == dataset.split_remarks()
    assert dataset.split_remarks()[0].startswith("1 of 3 test images has a near-copy in training")
    assert dataset.split_remarks(dataset.split("train")) == []
    assert "a.jpg" in problems_of(dataset, tmp_path / "test" / "copy.jpg")


def test_groups_go_by_content_and_not_by_path(tmp_path):
    for seed in range(6):
        save(tmp_path / "one", f"{seed}", CHANGES["shifted" if seed % 2 else "mirrored"](photo(seed // 2)))
        shutil.copy(tmp_path / "one" / f"{seed}.jpg", write(tmp_path / "two" / f"{9 - seed}.jpg", ""))
    one, two = ([image.group for image in open_dataset(tmp_path / name).images] for name in ("one", "two"))
    assert (one, len(set(one))) == (two[::-1], 3)


def test_only_new_and_changed_files_are_decoded_and_a_damaged_cache_is_harmless(tmp_path, monkeypatch):
    monkeypatch.setenv("HDPM_CACHE_DIR", str(tmp_path / "cache"))
    for seed, name in enumerate("abc"):
        save(root := tmp_path / "set", name, photo(seed))
    open_dataset(root)
    decoded, decode = [], search.read_grey_square
    monkeypatch.setattr(
        search, "read_grey_square", lambda path, side: decoded.append(path.stem) or decode(path, side)
    )
    assert (groups(open_dataset(root)), decoded) == ([], [])
    save(root, "c", ImageOps.mirror(photo(0)))
    assert (groups(open_dataset(root)), decoded) == ([["a", "c"]], ["c"])
    (file,) = cache_folder().rglob("*.npz")
    file.write_bytes(file.read_bytes()[:200])
    assert groups(open_dataset(root)) == [["a", "c"]]


def test_the_index_finds_near_vectors_without_trying_all_pairs():
    rng = np.random.default_rng(0)
    vectors = np.tile(rng.normal(size=(2500, 64)), (2, 1)) + 0.2 * rng.normal(size=(5000, 64))
    links = neighbours.find_links(vectors, lambda first, second: 1.0 * (second - first == 2500), 1, Monitor())
    assert len(links) >= 2488


@pytest.mark.parametrize(("name", "largest", "copy"), [("chess", 4, None), ("bccd", 3, ("00204", "00277"))])
def test_real_fixed_cameras_keep_small_groups(shared, name, largest, copy):
    found = groups(open_dataset(shared / "data" / name))
    assert max(map(len, found)) <= largest
    assert sum(map(len, found)) <= 35
    assert copy is None or [f"BloodImage_{number}" for number in copy] in found

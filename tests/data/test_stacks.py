import numpy as np
import pytest
import tifffile
from PIL import Image

from hdpm_core.base.monitor import Monitor
from hdpm_core.data.images import read_header, read_image
from hdpm_core.data.media import find_media
from hdpm_core.data.opening import open_dataset
from hdpm_core.data.video import open_video
from tests.videos import number_shown, numbered, write_animation, write_video


@pytest.mark.parametrize("suffix", [".gif", ".png", ".webp", ".avif", ".tif"])
def test_every_frame_is_read_in_any_order(tmp_path, suffix):
    path = write_animation(tmp_path / f"a{suffix}", numbered(4), duration=[40, 80, 40, 40])
    assert find_media([tmp_path], Monitor()) == ([], [path]) and read_header(path).frames == 4
    video = open_video(path)
    assert np.allclose(video.times, range(4) if suffix == ".tif" else [0, 0.04, 0.12, 0.16])
    reader = video.reader()
    assert [number_shown(reader.read(number).image) for number in (2, 3, 0, 1)] == [2, 3, 0, 1]
    assert reader.read(4) is None and video.damage is None
    reader.close()


def test_the_pages_of_a_tiff_may_differ_in_depth_and_size(tmp_path):
    frames = list(numbered(4))
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(frames[0][..., 0] * np.uint16(3) + 29300)
        file.write(frames[1][::4, ::4], subfiletype=1)
        file.write(frames[2][:50])
        file.write(frames[3] / 255, photometric="rgb")
    assert [number_shown(frame.image) for frame in open_video(tmp_path / "a.tif").frames()] == [0, 2, 3]


@pytest.mark.parametrize("suffix", [".gif", ".tif"])
def test_a_stack_that_is_cut_short_gives_its_start_and_says_so(tmp_path, suffix):
    path = write_animation(tmp_path / f"a{suffix}", numbered(8))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 16])
    video = open_video(path)
    assert [number_shown(frame.image) for frame in video.frames()] == [0, 1, 2, 3]
    assert "damaged from frame 4" in video.damage


def test_a_stack_whose_list_of_pages_is_cut_off_says_so(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.stack(list(numbered(8))))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    video = open_video(path)
    assert len(list(video.frames())) == 1 and "damaged from frame 1" in video.damage


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("u1", {"imagej": True}),
        (">u2", {"imagej": True}),
        ("u1", {"imagej": True, "colormap": np.tile(np.arange(256, dtype=np.uint16) * 257, (3, 1))}),
        ("u1", {}),
    ],
)
def test_a_stack_that_lists_only_its_first_page_is_read_whole(tmp_path, dtype, options):
    frames = np.stack(list(numbered(6)))[..., 0].astype(dtype)
    tifffile.imwrite(path := tmp_path / "a.tif", frames, truncate=True, **options)
    video = open_video(path)
    assert [number_shown(frame.image) for frame in video.frames()] == [*range(6)] and video.damage is None


def test_such_a_stack_says_so_if_it_is_cut_short(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.stack(list(numbered(8))), imagej=True, truncate=True)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 16])
    video = open_video(path)
    assert [number_shown(frame.image) for frame in video.frames()] == [0, 1, 2, 3]
    assert "damaged from frame 4" in video.damage


def test_a_frame_that_keeps_its_stacks_description_is_a_still(tmp_path):
    Image.new("L", (64, 48)).save(path := tmp_path / "a.tif", description="ImageJ=1.54\nimages=8\n")
    assert find_media([path], Monitor()) == ([path], [])


def test_previews_are_not_frames(tmp_path):
    (picture,) = numbered(1)
    for name, steps, marked in (("a.tif", (1, 2, 4), 1), ("b.tif", (1, 2, 4), 0), ("c.tif", (4, 1), 1)):
        with tifffile.TiffWriter(tmp_path / name) as file:
            for step in steps:
                file.write(picture[::step, ::step], subfiletype=marked * (step > 1))
        assert np.array_equal(read_image(tmp_path / name), picture)
    write_animation(tmp_path / "d.jpe", [picture, picture[::2, ::2]], format="MPO")
    write_animation(tmp_path / "e.gif", [picture])
    stills, videos = find_media([tmp_path], Monitor())
    assert [read_header(path).frames for path in stills] == [1] * 5 and not videos


def test_a_named_video_is_known_by_its_content(tmp_path):
    clip = write_video(tmp_path / "a.mp4", numbered(3)).rename(tmp_path / "a.bin")
    (text := tmp_path / "b.bin").write_text("hello")
    assert find_media([clip, text], Monitor()) == ([text], [clip])


def test_a_dataset_names_an_image_of_many_frames(tmp_path):
    write_animation(tmp_path / "a.tif", numbered(3))
    Image.new("RGB", (40, 30)).save(tmp_path / "b.tif")
    problems = [each.message for each in open_dataset(tmp_path).problems if "frames" in each.message]
    assert len(problems) == 1 and problems[0].startswith("a.tif has 3 frames.")

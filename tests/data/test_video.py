import sys
from contextlib import closing
from fractions import Fraction

import av
import numpy as np
import pytest

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.pixels import to_rgb
from hdpm_core.data.video import VideoReader, is_video, open_video, time_text
from tests.videos import number_shown, numbered, write_video

KINDS = [
    ("mp4", "libx264"),
    ("mov", "libx265"),
    ("mkv", "libx264"),
    ("webm", "libvpx"),
    ("avi", "mjpeg"),
    ("avi", "libx264"),
    ("ts", "libx264"),
    ("mpg", "mpeg2video"),
    ("h264", "libx264"),
    ("wmv", "wmv2"),
]


def shown(frames):
    return [(frame.number, number_shown(frame.image)) for frame in frames]


@pytest.mark.parametrize(("suffix", "codec"), KINDS)
def test_a_frame_has_one_number_from_the_start_and_after_any_seek(tmp_path, suffix, codec):
    stem = "b é%d" if sys.platform == "win32" else "a:b é%d"
    video = open_video(write_video(tmp_path / f"{stem}.{suffix}", numbered(45), codec=codec))
    assert shown(video.frames()) == [(n, n) for n in range(45)]
    assert video.times == pytest.approx(np.arange(45) / 25)
    assert video.duration == pytest.approx(1.8)
    order = [44, 0, 19, 20, 20, 21, 9, 38, 30, 29, 11]
    with closing(VideoReader(video)) as reader:
        assert shown(map(reader.read, order)) == [(n, n) for n in order]
        assert reader.read(45) is None
    assert video.damage is None


def test_a_variable_frame_rate_keeps_each_frames_time(tmp_path):
    times = np.cumsum([0, *np.random.default_rng(0).choice([0.016, 0.033, 0.4], 29)])
    video = open_video(write_video(tmp_path / "a.mp4", numbered(30), times + 5))
    assert [frame.time for frame in video.frames()] == pytest.approx(times, abs=1e-3)
    assert shown(video.frames([video.number_at(times[17] + 0.01)])) == [(17, 17)]
    assert video.damage is None


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_phone_video_comes_out_upright(tmp_path, turns, mirrored):
    upright = list(numbered(14))
    stored = [np.rot90(image[:, ::-1] if mirrored else image, -turns) for image in upright]
    path = write_video(
        tmp_path / "a.mp4", stored, adjust=lambda s: s.set_display_rotation(90 * turns, hflip=mirrored)
    )
    video = open_video(path)
    assert video.size == (128, 64)
    assert shown(video.frames([1, 13])) == [(1, 1), (13, 13)]


def test_wide_pixels_are_made_square(tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    video = open_video(write_video(tmp_path / "a.mp4", (i[:, ::2] for i in numbered(6)), adjust=widen))
    assert video.size == (128, 64)
    assert shown(video.frames([5])) == [(5, 5)]


def test_a_trimmed_video_begins_where_its_edit_list_says(tmp_path):
    video = open_video(write_video(tmp_path / "a.mp4", numbered(30), (np.arange(30) - 4) / 25))
    assert shown(video.frames()) == [(n, n + 4) for n in range(26)]
    assert video.damage is None


def test_joined_recordings_whose_clocks_restart_play_in_turn(tmp_path):
    images = list(numbered(40))
    parts = [write_video(tmp_path / f"{n}.ts", images[n : n + 20]).read_bytes() for n in (0, 20)]
    (tmp_path / "a.ts").write_bytes(b"".join(parts))
    assert shown(open_video(tmp_path / "a.ts").frames()) == [(n, n) for n in range(40)]


@pytest.mark.parametrize(
    ("suffix", "codec", "sound"),
    [("mp4", "libx264", "aac"), ("mkv", "libx264", "aac"), ("wmv", "wmv2", "wmav2")],
)
def test_sound_that_outlasts_the_pictures_is_no_damage(tmp_path, suffix, codec, sound):
    with av.open(str(tmp_path / f"a.{suffix}"), "w") as container:
        pictures = container.add_stream(codec, 25, width=128, height=64)
        noise = container.add_stream(sound, 48000, bit_rate=128_000)
        samples = av.AudioFrame.from_ndarray(np.random.default_rng(0).random((2, 96_000), "f"), "fltp")
        samples.sample_rate, samples.pts = 48000, 0
        for image in numbered(10):
            container.mux(pictures.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
        container.mux([*pictures.encode(), *noise.encode(samples), *noise.encode()])
    video = open_video(tmp_path / f"a.{suffix}")
    assert len(list(video.frames())) == 10 and video.damage is None


def flat_video(path, yuv, pix_fmt, **tags):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 25, width=32, height=32, pix_fmt=pix_fmt)
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)
        frame = av.VideoFrame(32, 32, pix_fmt)
        for plane, value in zip(frame.planes, yuv, strict=True):
            np.frombuffer(plane, np.uint16 if "10" in pix_fmt else np.uint8)[:] = value
        container.mux([*stream.encode(frame), *stream.encode()])
    return next(open_video(path).frames()).image[16, 16].astype(int)


def test_colours_follow_the_files_own_matrix(tmp_path):
    green = flat_video(tmp_path / "a.mp4", (133, 63, 52), "yuv420p", colorspace=1)  # BT.709's 75% bar
    assert green == pytest.approx([0, 191, 0], abs=4)


def test_hdr_is_not_washed_out(tmp_path):
    yuv, tags = (500, 440, 600), {"colorspace": 9, "color_primaries": 9}
    plain = flat_video(tmp_path / "a.mp4", yuv, "yuv420p10le", **tags)
    mapped = flat_video(tmp_path / "b.mp4", yuv, "yuv420p10le", color_trc=18, **tags)
    assert np.ptp(mapped) / mapped.max() > np.ptp(plain) / plain.max() + 0.05


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", "libx264"), ("mkv", "libx264"), ("avi", "mjpeg")])
def test_a_file_that_is_cut_short_gives_its_start_and_says_so(tmp_path, suffix, codec):
    options = {"movflags": "faststart"} if suffix == "mp4" else {}
    path = write_video(tmp_path / f"a.{suffix}", numbered(100), codec=codec, options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    video = open_video(path)
    frames = shown(video.frames())
    assert 30 < len(frames) < 70
    assert frames[:30] == [(n, n) for n in range(30)]
    assert "cut short" in video.damage


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
@pytest.mark.parametrize("length", [300, 20_000])
def test_damage_in_the_middle_is_passed_and_reported(tmp_path, suffix, length):
    path = write_video(tmp_path / f"a.{suffix}", numbered(100))
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + length] = bytes(length)
    path.write_bytes(data)
    video = open_video(path)
    last = list(video.frames())[-1]
    assert (number_shown(last.image), last.time) == (99, pytest.approx(99 / 25))
    assert "is damaged from frame" in video.damage


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_tags_that_are_not_utf_8_do_no_harm(tmp_path, suffix):
    def name(stream):
        stream.metadata["title"] = stream.container.metadata["title"] = "caf? ?"

    path = write_video(tmp_path / f"a{suffix}", numbered(3), adjust=name)
    assert b"caf? ?" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"caf? ?", b"caf\xe9 \xff"))
    assert [number_shown(frame.image) for frame in open_video(path).frames()] == [0, 1, 2]


@pytest.mark.parametrize(
    ("name", "like", "codec"),
    [
        ("a.ASF", ".asf", "wmv2"),
        ("a.MOD", ".vob", "mpeg2video"),
        ("a.mxf", ".mxf", "mpeg2video"),
        ("a.ogv", ".ogv", "libvpx"),
        ("a.y4m", ".y4m", "rawvideo"),
    ],
)
def test_the_clips_of_trail_cameras_and_camcorders_are_videos(tmp_path, name, like, codec):
    path = write_video(tmp_path / f"b{like}", numbered(5), codec=codec).rename(tmp_path / name)
    assert is_video(path)
    assert [number_shown(frame.image) for frame in open_video(path).frames()] == list(range(5))


@pytest.mark.parametrize("interlaced", [True, False])
def test_only_interlaced_video_loses_its_combs(tmp_path, interlaced):
    def mark(stream):
        stream.codec_context.options = {"x264-params": "tff=1"} if interlaced else {}

    woven = np.zeros((64, 96, 3), np.uint8)
    woven[::2, 16:40] = woven[1::2, 48:72] = 255
    path = write_video(tmp_path / "a.mp4", [woven] * 3, adjust=mark)
    expected = woven[::2].repeat(2, axis=0) if interlaced else woven
    errors = [np.abs(frame.image.astype(int) - expected).max() for frame in open_video(path).frames()]
    assert len(errors) == 3 and max(errors) < 40


def test_thermal_video_is_stretched_like_its_stills(tmp_path):
    counts = np.tile(np.linspace(29300, 30200, 64), (48, 1)).astype(np.uint16)
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 25, width=64, height=48, pix_fmt="gray16le")
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(counts, "gray16le")), *stream.encode()])
    (frame,) = open_video(tmp_path / "a.mkv").frames()
    assert np.array_equal(frame.image, to_rgb(counts)) and np.ptp(frame.image) == 255


def test_what_is_no_video_is_refused_by_name(tmp_path):
    whole = write_video(tmp_path / "whole.mp4", numbered(20)).read_bytes()
    playlist = b"ffconcat version 1.0\nfile whole.mp4\n"
    for content in (b"", b"hello" * 99, whole[: len(whole) // 2], playlist):
        (tmp_path / "a.mp4").write_bytes(content)
        with pytest.raises(HdpmError, match=r"Cannot read the video .*a\.mp4"):
            open_video(tmp_path / "a.mp4")
    with pytest.raises(HdpmError, match="no such file"):
        open_video(tmp_path / "b.mp4")


def test_times_read_as_on_a_player():
    assert [time_text(each) for each in (0, 59.97, 65.24, 7265.2)] == [
        "0:00.0",
        "1:00.0",
        "1:05.2",
        "2:01:05.2",
    ]

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from hdpm_core.base.errors import HdpmError
from hdpm_core.data.images import read_grey_square, read_header, read_image, read_thumbnail
from hdpm_core.data.pixels import to_rgb

RAMP = np.tile(np.linspace(0, 1, 64), (48, 1))
PHOTO = (
    (np.dstack([RAMP, RAMP[:, ::-1], RAMP**2 * np.linspace(0, 1, 48)[:, None]]) * 255).round().astype("u1")
)
GREY = PHOTO[..., :1].repeat(3, axis=2)


def error(first, second):
    assert first.shape == second.shape and first.dtype == np.uint8
    return np.abs(first.astype(int) - second).max()


def sensor(level, noise, shape=(240, 320)):
    return np.random.default_rng(0).normal(level, noise, shape)


def read_tiff(folder, samples, **options):
    tifffile.imwrite(folder / "a.tif", samples, **options)
    picture = read_image(folder / "a.tif")
    assert read_header(folder / "a.tif").upright_size == picture.shape[1::-1]
    return picture


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [
        ("u2", 29300, 30200),
        (">u2", 51000, 52000),
        ("u2", 0, 2000),
        ("i1", -100, 100),
        ("i2", -1000, 3000),
        ("u4", 3 * 10**9, 3 * 10**9 + 900),
        ("i4", -(10**7), 10**7),
        ("f2", -2, 2),
        ("f4", -25, -3),
        ("f4", 18.5, 37.2),
        ("f4", 1e-9, 5e-9),
        ("f8", 1e12, 1e12 + 1),
    ],
)
def test_measurements_fill_the_range_from_a_file_and_from_an_array(tmp_path, dtype, low, high):
    samples = (low + RAMP * (high - low)).astype(dtype)
    picture = read_tiff(tmp_path, samples)
    assert error(picture, GREY) <= 2
    assert np.array_equal(to_rgb(samples), picture)


@pytest.mark.parametrize("suffix", [".png", ".pgm", ".tif"])
def test_thumbnails_are_stretched_too(tmp_path, suffix):
    cv2.imwrite(str(path := tmp_path / f"a{suffix}"), (29300 + 900 * RAMP).astype("u2"))
    assert error(read_image(path), GREY) <= 1
    assert min(np.ptp(read_thumbnail(path, 32)), np.ptp(read_grey_square(path, 32))) > 240


@pytest.mark.parametrize("spot", [np.s_[20, 30], np.s_[0, 0], np.s_[9:11, 9:11], np.s_[:, 20], np.s_[0]])
@pytest.mark.parametrize("value", [3, 60000, 65535])
def test_hot_and_dead_pixels_leave_the_rest_alone(spot, value):
    samples, rest = (29300 + 900 * RAMP).astype("u2"), np.ones(RAMP.shape, bool)
    samples[spot], rest[spot] = value, False
    assert error(to_rgb(samples)[rest], GREY[rest]) <= 1


@pytest.mark.parametrize(
    ("dtype", "mark"),
    [
        *(("f4", mark) for mark in (np.nan, np.inf, -np.inf, -9999, -3.4e38)),
        ("i2", -32768),
        ("u2", 0),
        ("u2", 65535),
    ],
)
def test_a_patch_without_data_leaves_the_rest_alone(dtype, mark):
    samples = (29300 + 900 * RAMP).astype(dtype)
    samples[:20] = mark
    assert error(to_rgb(samples)[20:], GREY[20:]) <= 1


def test_a_geotiff_names_its_own_no_data_value(tmp_path):
    samples = (5 + 3 * RAMP).astype("f4")
    samples[:20] = -77
    assert error(read_tiff(tmp_path, samples, extratags=[(42113, "s", 0, "-77")])[20:], GREY[20:]) <= 1


@pytest.mark.parametrize(("dtype", "level", "noise"), [("u2", 29300, 8), ("u2", 700, 0.4), ("f4", -20, 0.05)])
def test_a_blank_frame_stays_blank(dtype, level, noise):
    assert to_rgb(sensor(level, noise).astype(dtype)).std() < 7


def test_small_animals_in_a_large_frame_keep_their_shades():
    samples = sensor(29300, 8, (1024, 1280))
    samples[100:104, 100:104] += 1200
    samples[500:504, 700:704] += 600
    samples[900, 900] = 65000
    picture = to_rgb(samples.astype("u2"))[..., 0]
    assert picture[101, 101] > 240 and 120 < picture[501, 701] < 140 and np.median(picture) < 15


def test_objects_on_a_background_of_zeros_stay_bright():
    samples = np.zeros((48, 64), "u2")
    samples[5:15, 5:15], samples[30:40, 30:40] = 3000, 3300
    assert to_rgb(samples)[10, 10, 0] > 180


@pytest.mark.parametrize("photo", [PHOTO, PHOTO // 3 + 90, PHOTO // 2, GREY // 3 + 90])
def test_a_16_bit_photo_keeps_its_brightness(tmp_path, photo):
    deep = photo.astype("u2") * 256 + np.random.default_rng(0).integers(256, size=photo.shape, dtype="u2")
    assert error(read_tiff(tmp_path, deep), photo) <= 1


@pytest.mark.parametrize("photo", [PHOTO, PHOTO // 8 + 9])
@pytest.mark.parametrize(
    "convert",
    [
        lambda photo: photo / 255,
        lambda photo: photo.astype("f4") / 255,
        lambda photo: photo.astype("f4"),
        lambda photo: photo.astype(int),
        lambda photo: photo.astype("u2") * 257,
        lambda photo: np.dstack([photo, np.full(RAMP.shape, 255, "u1")]),
        lambda photo: np.dstack([photo / 255, np.ones(RAMP.shape)]),
        lambda photo: photo[..., ::-1].copy()[..., ::-1],
        np.asfortranarray,
        Image.fromarray,
    ],
)
def test_a_converted_photo_gives_its_bytes_back(photo, convert):
    picture = to_rgb(convert(photo))
    assert error(picture, photo) == 0 and picture.flags.c_contiguous


def test_grey_binary_and_transparent_arrays():
    assert error(to_rgb(GREY[..., 0]), GREY) == error(to_rgb(GREY[..., :1]), GREY) == 0
    assert error(to_rgb(RAMP > 0.5), (GREY > 127) * 255) == 0
    assert error(to_rgb(np.dstack([0 * GREY[..., 0], GREY[..., 0]])), 255 - GREY) == 0


@pytest.mark.parametrize(
    ("image", "words"),
    [
        (None, "not None"),
        ("a.jpg", "read_image"),
        ([PHOTO], "a list"),
        (PHOTO.transpose(2, 0, 1), "channels first"),
        (PHOTO[None], "one image"),
        (np.zeros((9, 48, 64)), "one image"),
        (PHOTO[:0], "empty"),
        (RAMP * 1j, "real numbers"),
    ],
)
def test_what_is_no_picture_is_refused(image, words):
    with pytest.raises(HdpmError, match=words):
        to_rgb(image)


@pytest.mark.parametrize("layout", [{}, {"tile": (16, 32)}, {"bigtiff": True, "byteorder": ">"}])
@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize(
    ("dtype", "white", "bands", "compression"),
    [
        ("u2", 65535, 3, None),
        ("u2", 4095, 3, "lzw"),
        ("u2", 4095, 5, "zlib"),
        ("f4", 1, 7, "lzw"),
        ("u1", 255, 4, None),
        ("u1", 255, 3, "zstd"),
    ],
)
def test_a_tiff_gives_its_first_three_bands(tmp_path, dtype, white, bands, compression, planar, layout):
    samples = (np.dstack([PHOTO, 255 - PHOTO, PHOTO])[..., :bands] * (white / 255)).astype(dtype)
    picture = read_tiff(
        tmp_path,
        samples if planar == "contig" else samples.transpose(2, 0, 1),
        photometric="rgb" if bands == 3 else "minisblack",
        planarconfig=planar,
        compression=compression,
        predictor=bool(compression),
        **layout,
    )
    assert error(picture, PHOTO) <= 1


@pytest.mark.parametrize("scale", [np.uint8(1), np.uint16(257)])
def test_white_is_zero(tmp_path, scale):
    assert error(read_tiff(tmp_path, (255 - GREY[..., 0]) * scale, photometric="miniswhite"), GREY) == 0


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_like_a_shallow_one(tmp_path, orientation):
    tags = [(274, "H", 1, orientation)]
    shallow = read_tiff(tmp_path, PHOTO, extratags=tags)
    assert error(read_tiff(tmp_path, PHOTO * np.uint16(257), extratags=tags), shallow) == 0


def test_a_tiff_that_is_cut_short_is_called_damaged(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", PHOTO * np.uint16(257))
    whole = path.read_bytes()
    for length in (6, 8, 100, len(whole) // 2):
        path.write_bytes(whole[:length])
        with pytest.raises(HdpmError, match="damaged"):
            read_image(path)


def test_a_fourth_band_of_a_sensor_is_not_taken_for_opacity():
    bands = np.random.default_rng(0).integers(0, 4096, (8, 8, 4), np.uint16).repeat(8, 0).repeat(8, 1)
    np.testing.assert_array_equal(to_rgb(bands), to_rgb(bands[..., :3]))
    bands[..., 3] = 65535 * (np.arange(64) >= 8)
    assert (to_rgb(bands)[:, :8] == 255).all()

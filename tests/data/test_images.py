import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from hdpm_core.base.errors import HdpmError
from hdpm_core.data import image_files
from hdpm_core.data.boxes import Box
from hdpm_core.data.images import crop, find_images, read_header, read_image, read_thumbnail
from tests.data.making import HEIGHT, WIDTH, noise, write, write_image


@pytest.mark.parametrize("form", ["PNG", "BMP", "TIFF", "WEBP"])
def test_the_content_decides_the_format_and_not_the_suffix(tmp_path, form):
    noise(0).save(tmp_path / "a.jpg", form, lossless=True)
    assert np.array_equal(read_image(tmp_path / "a.jpg"), noise(0))


@pytest.mark.parametrize(
    ("image", "form", "colour"),
    [
        (Image.new("L", (8, 6), 90), "PNG", (90, 90, 90)),
        (Image.new("RGB", (8, 6), (255, 0, 0)).convert("P"), "PNG", (255, 0, 0)),
        (Image.new("RGBA", (8, 6), (0, 0, 0, 0)), "PNG", (255, 255, 255)),
        (Image.new("LA", (8, 6), (0, 128)), "PNG", (127, 127, 127)),
        (Image.new("CMYK", (8, 6), (255, 0, 0, 0)), "JPEG", (0, 255, 255)),
        (Image.new("I;16", (8, 6), 100 * 257), "PNG", (100, 100, 100)),
        (Image.new("I;16", (8, 6), 100 * 257), "TIFF", (100, 100, 100)),
    ],
)
def test_colour_modes_decode_as_a_viewer_shows_them(tmp_path, image, form, colour):
    image.save(tmp_path / "a", form)
    pixels = read_image(tmp_path / "a")
    assert (pixels.shape, pixels.dtype) == ((6, 8, 3), np.uint8)
    assert np.abs(pixels - np.array(colour)).max() <= 1


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tiff", ".avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_picture_is_turned_as_its_exif_tag_says(tmp_path, orientation, suffix):
    path = write_image(tmp_path / f"a{suffix}", orientation=orientation)
    with Image.open(path) as image:
        expected = ImageOps.exif_transpose(image)
    assert np.array_equal(read_image(path), expected)
    assert read_header(path).upright_size == expected.size


@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_large_picture_is_read_in_bands_as_a_small_one_is_whole(tmp_path, monkeypatch, orientation, suffix):
    turned = write_image(tmp_path / f"a{suffix}", orientation=orientation)
    noise(0).convert("P").save(clear := tmp_path / "clear.png", transparency=15)
    Image.fromarray(np.arange(WIDTH * HEIGHT, dtype=np.uint16).reshape(HEIGHT, -1)).save(
        deep := tmp_path / "deep.png"
    )
    expected = [read_image(path) for path in (turned, clear, deep)]
    monkeypatch.setattr(image_files, "_BAND_PIXELS", 7 * WIDTH)
    assert all(map(np.array_equal, map(read_image, (turned, clear, deep)), expected))


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize(
    ("suffix", "channels"),
    [(".png", 1), (".tif", 1), (".pgm", 1), (".png", 3), (".tif", 3), (".ppm", 3), (".png", 4)],
)
def test_shallow_data_in_a_16_bit_file_keeps_its_brightness(tmp_path, suffix, channels, bits):
    picture = np.asarray(noise(0) if channels > 1 else noise(0).getchannel(0).convert("RGB"))
    deep = np.dstack([picture[..., ::-1] / 255 * (2**bits - 1), np.full((HEIGHT, WIDTH), 65535)])
    cv2.imwrite(str(path := tmp_path / f"a{suffix}"), deep[..., :channels].round().astype(np.uint16))
    assert np.abs(read_image(path).astype(int) - picture).max() <= 1


@pytest.mark.parametrize("suffix", [".HEIC", ".heif", ".avif"])
def test_a_phone_s_photo_is_found_and_read_upright(tmp_path, suffix):
    picture, exif = Image.new("RGB", (64, 48), (200, 40, 40)), Image.Exif()
    picture.paste((40, 40, 200), (32, 0, 64, 48))
    exif[0x0112] = 6
    picture.save(tmp_path / f"a{suffix}", exif=exif.tobytes())
    (path,) = find_images([tmp_path])
    assert read_header(path).upright_size == (48, 64)
    assert np.abs(read_image(path)[[4, -4], 24] - np.array([(200, 40, 40), (40, 40, 200)])).max() <= 8


def test_the_stored_pixels_can_be_asked_for(tmp_path):
    path = write_image(tmp_path / "a.png", seed=1, orientation=6)
    assert np.array_equal(read_image(path, upright=False), noise(1))


def test_a_nonsense_orientation_leaves_the_picture_alone(tmp_path):
    assert np.array_equal(read_image(write_image(tmp_path / "a.png", seed=1, orientation=77)), noise(1))


def test_a_jpeg_cut_short_shows_what_it_has(tmp_path):
    whole = write_image(tmp_path / "a.jpg")
    cut = write(tmp_path / "b.jpg", whole.read_bytes()[:-300])
    assert np.array_equal(read_image(cut)[:8], read_image(whole)[:8])
    assert read_header(cut).cut_short


def test_data_after_the_end_of_a_jpeg_is_no_fault(tmp_path):
    path = write_image(tmp_path / "a.jpg")
    assert not read_header(write(path, path.read_bytes() + b"camera trailer")).cut_short


@pytest.mark.parametrize("read", [read_image, read_header])
def test_an_unreadable_image_is_named(tmp_path, read):
    cut = write(tmp_path / "cut.png", write_image(tmp_path / "a.png").read_bytes()[:500])
    for path in (
        write(tmp_path / "text.jpg", "hello"),
        write(tmp_path / "nil.jpg", ""),
        tmp_path / "no",
        cut,
    ):
        with pytest.raises(HdpmError, match=path.name):
            read(path)


def test_too_many_pixels_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(image_files, "MAX_PIXELS", WIDTH * HEIGHT - 1)
    with pytest.raises(HdpmError, match="megapixels"):
        read_image(write_image(tmp_path / "a.png"))


def test_a_thumbnail_is_upright_and_fits(tmp_path):
    assert read_thumbnail(write_image(tmp_path / "a.jpg", orientation=6), 16).shape == (16, 12, 3)


def test_folders_are_searched_and_files_taken_as_given(tmp_path):
    wanted = [write_image(tmp_path / "a.JPG"), write_image(tmp_path / "deep" / "b.png")]
    for litter in ("._a.jpg", "Thumbs.db", "__MACOSX/c.jpg"):
        write(tmp_path / litter, "x")
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    assert find_images([tmp_path, tmp_path / "given.dat"]) == [*wanted, tmp_path / "given.dat"]


def test_a_crop_grows_by_its_margin_and_is_never_empty():
    image = np.asarray(noise(0))
    assert np.array_equal(crop(image, Box(2, 10, 22, 20), margin=0.2), image[8:22, 0:26])
    assert crop(image, Box(100, -9, 120, -2)).shape == (1, 1, 3)

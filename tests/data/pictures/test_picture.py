"""How one picture becomes pixels, and which are refused."""

import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile

from hpsearch.data.pictures.stack import stack, stack_for_training
from hpsearch.utils.errors import InputError
from tests.fixtures.pictures import save

GREY = np.random.default_rng(0).integers(0, 256, (12, 18), np.uint8)
ORIENTATION = 0x0112
# What a camera stores for an upright scene, by the EXIF standard.
STORED = {
    1: GREY,
    2: GREY[:, ::-1],
    3: GREY[::-1, ::-1],
    4: GREY[::-1],
    5: GREY.T,
    6: np.rot90(GREY),
    7: GREY[::-1, ::-1].T,
    8: np.rot90(GREY, -1),
}


@pytest.mark.parametrize("shape", [[12, 18], [6, 6], [6, 6, 1], [24, 24, 3]])
def test_every_colour_mode_gives_the_same_pixels(tmp_path, shape):
    image = Image.fromarray(GREY)
    files = [save(tmp_path / f"{m}.png", image.convert(m)) for m in ("L", "LA", "P", "RGB", "RGBA")]
    files.append(save(tmp_path / "deep.png", GREY.astype(np.uint16) * 257))
    files.append(save(tmp_path / "cmyk.jpg", image.convert("CMYK"), quality=100))
    first, *exact, deep, cmyk = stack(files, shape).astype(float)
    assert first.shape == tuple(shape)
    assert all((each == first).all() for each in exact)
    assert np.abs(deep - first).max() <= 1
    assert np.abs(cmyk - first).max() <= 3
    assert first.mean() == pytest.approx(GREY.mean(), abs=2)


@pytest.mark.parametrize(("suffix", "error"), [("png", 0), ("jpg", 3)])
def test_a_picture_is_turned_upright(tmp_path, suffix, error):
    files = []
    for orientation, pixels in reversed(STORED.items()):
        (exif := Image.Exif())[ORIENTATION] = orientation
        files.append(save(tmp_path / f"{orientation}.{suffix}", pixels, exif=exif, quality=100))
    assert np.abs(stack_for_training(files, None) - GREY.astype(int)).max() <= error


def test_spoilt_exif_is_passed_over(tmp_path):
    path = save(
        tmp_path / "a.jpg", GREY, exif=b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\x01", quality=100
    )
    assert np.abs(stack([path], GREY.shape) - GREY.astype(int)).max() <= 3


@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (255, 0)])
def test_a_drawing_on_nothing_stays_visible(tmp_path, ink, ground):
    is_drawn = GREY > 128
    colours = np.where(is_drawn, ink, GREY).astype(np.uint8)
    path = save(tmp_path / "a.png", np.dstack([colours] * 3 + [is_drawn * np.uint8(255)]))
    palette = Image.fromarray(is_drawn.astype(np.uint8))
    palette.putpalette([90, 20, 200, ink, ink, ink])
    other = save(tmp_path / "b.png", palette, transparency=0)
    assert (stack([path, other], GREY.shape) == np.where(is_drawn, ink, ground)).all()


def test_a_few_of_sixteen_bits_keep_their_detail(tmp_path):
    path = save(tmp_path / "a.png", GREY.astype(np.uint16))
    np.testing.assert_allclose(stack([path], GREY.shape)[0] * 257, GREY, rtol=1e-5)


def test_the_default_shape(tmp_path):
    small, large = save(tmp_path / "a.png", GREY), save(tmp_path / "b.png", np.tile(GREY, (9, 9)))
    grey = save(tmp_path / "c.png", np.dstack([GREY] * 3))
    red = save(tmp_path / "d.png", np.dstack([GREY, 0 * GREY, 0 * GREY]))
    assert stack_for_training([small, grey], None).shape == (2, 12, 18)
    assert stack_for_training([small, red], None).shape == (2, 12, 18, 3)
    assert stack_for_training([small, large], None).shape == (2, 32, 32)
    assert stack_for_training([large], None).shape == (1, 32, 32)


def test_large_photos_keep_their_order_on_threads(tmp_path):
    shades = range(0, 250, 50)
    files = [save(tmp_path / f"{n}.jpg", np.full((400, 600), n, np.uint8)) for n in shades]
    np.testing.assert_allclose(stack(files, [8, 8]).mean(axis=(1, 2)), shades, atol=1)


def claiming(content, width, height):
    """A PNG or JPEG whose header states another size."""
    if content.startswith(b"\x89PNG"):
        chunk = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
        return content[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + content[33:]
    start = content.index(b"\xff\xc0") + 5
    return content[:start] + struct.pack(">HH", height, width) + content[start + 4 :]


@pytest.mark.parametrize(
    ("suffix", "spoil", "said"),
    [
        ("png", lambda good: claiming(good, 9000, 9000), "too large, at 9,000 × 9,000"),
        ("png", lambda good: claiming(good, 12000, 12000), "too large, at 12,000"),
        ("png", lambda good: claiming(good, 90000, 90000), "too large"),
        ("png", lambda good: claiming(good, 1, 5_000_000), "too large"),
        ("jpg", lambda good: claiming(good, 60000, 60000), "too large"),
        ("png", lambda good: good[:-40], "damaged"),
        ("png", lambda good: good[:99] + b"ab" + good[101:], "damaged"),
        ("png", lambda good: b"", "damaged"),
        ("jpg", lambda good: b"<html>Not found</html>", "no PNG or JPEG"),
    ],
)
def test_a_bad_picture_is_named_before_any_is_decoded(tmp_path, monkeypatch, suffix, spoil, said):
    good, bad = save(tmp_path / f"good.{suffix}", GREY), tmp_path / f"bad.{suffix}"
    bad.write_bytes(spoil(good.read_bytes()))
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda image: pytest.fail("decoded"))
    with pytest.raises(InputError, match=rf"bad\.{suffix}' is .*{said}"):
        stack_for_training([good, bad], None)


def test_bad_pictures_are_named_together(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.png")
    with pytest.raises(
        InputError, match=r"2 pictures.*pipe.png' is not a file.*gone.png' does not"
    ):
        stack([pipe, tmp_path / "gone.png"], [8, 8])
    (cut := save(tmp_path / "cut.jpg", GREY, quality=100)).write_bytes(cut.read_bytes()[:-60])
    with pytest.raises(InputError, match=r"cut\.jpg' is damaged or incomplete"):
        stack([cut], [8, 8])


@pytest.mark.parametrize("name", ["WebP", "GIF", "BMP", "TIFF"])
def test_another_format_under_a_jpegs_name_is_named(tmp_path, name):
    Image.fromarray(GREY).save(path := tmp_path / "a.jpg", name)
    with pytest.raises(InputError, match=f"a.jpg' is a {name} file"):
        stack([path], [8, 8])


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_any_damage_is_read_or_named(tmp_path, suffix):
    (exif := Image.Exif())[ORIENTATION] = 6
    path, rng = save(tmp_path / f"a.{suffix}", GREY, exif=exif), np.random.default_rng(0)
    good, refusals = np.frombuffer(path.read_bytes(), np.uint8), []
    for _ in range(150):
        spoilt = good.copy()
        spoilt[rng.integers(len(good), size=2)] = rng.integers(256, size=2)
        path.write_bytes(spoilt.tobytes())
        try:
            assert stack([path], [8, 8]).shape == (1, 8, 8)
        except InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all(path.name in each for each in refusals)


def test_too_many_values_are_refused_before_a_file_is_opened(tmp_path):
    with pytest.raises(InputError, match="past the limit of 250,000,000 values"):
        stack_for_training([tmp_path / "gone.png"] * 30_000, [100, 100])
    with pytest.raises(InputError, match="a size of 81 in colour, or 141 in grey"):
        stack_for_training([tmp_path / "gone.png"], [224, 224])

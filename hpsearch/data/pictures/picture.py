"""One picture: its checks, and the one way in which it becomes pixels."""

import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hpsearch.data.io.limits import MAX_PICTURE_BYTES, MAX_PICTURE_PIXELS, MAX_PICTURE_SIDE
from hpsearch.utils.errors import InputError

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif")
_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff")
_OTHER_FORMATS = {
    "a WebP": rb"RIFF....WEBP",
    "a GIF": rb"GIF8[79]a",
    "a BMP": rb"BM....\0\0\0\0",
    "a TIFF": rb"II\*\0|MM\0\*",
    "a HEIC": rb"....ftyp(?:hei|mif1)",
    "an AVIF": rb"....ftypavi",
}
WHITE = 255
_NEARLY_WHITE = 250
_LIMIT = f"{MAX_PICTURE_PIXELS:,} pixels, and {MAX_PICTURE_SIDE:,} a side"


@dataclass(frozen=True, slots=True)
class Header:
    width: int
    height: int
    mode: str

    @property
    def is_deep(self) -> bool:
        """Whether it has 16 bits of grey. Pillow itself cuts deep colours to 8 bits."""
        return self.mode.startswith("I")

    @property
    def is_grey(self) -> bool:
        return self.is_deep or self.mode in ("1", "L", "LA")


def is_picture(path: Path) -> bool:
    """Whether a file starts as a PNG or a JPEG does."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(4).startswith(_SIGNATURES)
    return False


def checked_header(path: Path) -> Header:
    """Check all that can be checked without decoding: the size, and a PNG's checksums."""
    with _opened(path) as image:
        header = Header(*image.size, image.mode)
        image.verify()
    return header


def upright_size(path: Path) -> list[int]:
    """The height and width, as the picture is shown."""
    from PIL import ImageOps

    with _opened(path) as image:
        ImageOps.exif_transpose(image, in_place=True)
        return [image.height, image.width]


def pixels_of_file(path: Path, shape: Sequence[int]) -> np.ndarray:
    with _opened(path) as image:
        # A large JPEG is decoded at down to an eighth of its size, and so several times as fast.
        image.draft(None, (4 * max(shape[:2]),) * 2)
        return _pixels(image, shape)


def _pixels(image: "Image", shape: Sequence[int]) -> np.ndarray:
    """Upright, stretched to `shape`, opaque, and from 0 to 255. `image` is used up."""
    from PIL import Image, ImageOps

    header = Header(*image.size, image.mode)
    ImageOps.exif_transpose(image, in_place=True)
    mode = "L" if header.is_grey else "RGB"
    mode = "F" if header.is_deep else "RGBA" if image.has_transparency_data else mode
    if mode != image.mode:
        converted = image.convert(mode)
        image.close()
        image = converted
    small = image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR)
    if header.is_deep:  # The fractions stay, since a sensor may fill only a few of the bits.
        return (np.asarray(small) / np.float32(257)).reshape(*shape[:2], *[1] * len(shape[2:]))
    if mode == "RGBA":
        on_white, on_black = (
            Image.alpha_composite(Image.new("RGBA", small.size, ground), small)
            for ground in ("white", "black")
        )
        small = on_white if np.asarray(on_white).min() < _NEARLY_WHITE else on_black
    return np.asarray(small.convert("RGB" if list(shape[2:]) == [3] else "L")).reshape(shape)


@contextmanager
def _opened(path: Path) -> Iterator["Image"]:
    """The picture, of which only the header is read yet. An error completes "NAME ..."."""
    from PIL import Image, UnidentifiedImageError

    _check_file(path)
    try:
        with path.open("rb") as file, Image.open(file, formats=("PNG", "JPEG")) as image:
            if (
                image.width * image.height > MAX_PICTURE_PIXELS
                or max(image.size) > MAX_PICTURE_SIDE
            ):
                size = f"{image.width:,} × {image.height:,}"
                raise InputError(f"is too large, at {size}: the limit is {_LIMIT}")
            yield image
    except (InputError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise InputError(f"is too large: the limit is {_LIMIT}") from None
    except UnidentifiedImageError:
        raise InputError(_why_unknown(path)) from None
    except PermissionError as error:
        raise InputError(f"cannot be read ({error.strerror})") from None
    except Exception as error:  # Damage raises errors of many kinds.
        raise InputError(f"is damaged or incomplete ({str(error).rstrip('.')})") from None


def _why_unknown(path: Path) -> str:
    """A browser or a phone may save another format under a JPEG's name."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(16)
        for name, signature in _OTHER_FORMATS.items():
            if re.match(signature, start, re.DOTALL):
                return f"is {name} file, and only PNG and JPEG are read"
    return "is damaged, or is no PNG or JPEG"


def _check_file(path: Path) -> None:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise InputError("does not exist") from None
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})") from None
    if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
        raise InputError("is not a file")
    if status.st_size > MAX_PICTURE_BYTES:
        raise InputError(f"is too large: the limit is {MAX_PICTURE_BYTES // 2**20} MiB a file")

"""Many pictures as one array, in bounded memory."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from hpsearch.data.io.limits import MAX_CELLS, MAX_COLUMNS, MAX_PICTURE_PIXELS
from hpsearch.data.pictures.picture import Header, checked_header, pixels_of_file, upright_size
from hpsearch.utils.errors import InputError
from hpsearch.utils.machine import cores

_USUAL_SIZE, _MOST_PIXELS_KEPT = [32, 32], 64 * 64
_MOST_THREADS, _PIXELS_FOR_THREADS = 8, 100_000
_MOST_NAMED = 10
T = TypeVar("T")


def stack_for_training(files: Sequence[Path], size: Sequence[int] | None) -> np.ndarray:
    """The pictures in colour if any has colour, and by default at their own size if it is small."""
    _check_room(len(files), size or [1])
    with _quietly():
        headers = list(_each(checked_header, files))
        if size is None:
            sizes = {tuple(sorted((each.height, each.width))) for each in headers}
            is_kept = len(sizes) == 1 and math.prod(min(sizes)) <= _MOST_PIXELS_KEPT
            size = next(_each(upright_size, files[:1])) if is_kept else _USUAL_SIZE
        if all(each.is_grey for each in headers):
            return _decoded(files, headers, size)
        images = _decoded(files, headers, [*size, 3])
    is_grey = all((image == image[..., :1]).all() for image in images)
    return images[..., 0].copy() if is_grey else images


def stack(files: Sequence[Path], shape: Sequence[int]) -> np.ndarray:
    """The pictures in a shape that is settled: height, width and perhaps channels."""
    _check_room(len(files), shape)
    with _quietly():
        return _decoded(files, list(_each(checked_header, files)), shape)


def _decoded(files: Sequence[Path], headers: list[Header], shape: Sequence[int]) -> np.ndarray:
    _check_room(len(files), shape)
    is_deep = any(each.is_deep for each in headers)
    images = np.empty((len(files), *shape), np.float32 if is_deep else np.uint8)
    # Together, the threads hold no more pixels than the largest picture that is allowed.
    sizes = [each.width * each.height for each in headers]
    threads = min(_MOST_THREADS, MAX_PICTURE_PIXELS // max(sizes))
    threads = min(threads, cores()) if np.mean(sizes) >= _PIXELS_FOR_THREADS else 1
    for row, pixels in enumerate(_each(partial(pixels_of_file, shape=shape), files, threads)):
        images[row] = pixels
    return images


def _check_room(count: int, shape: Sequence[int]) -> None:
    values, each = math.prod(shape), " × ".join(map(str, shape))
    if values > MAX_COLUMNS:
        raise InputError(
            f"a picture of {each} has {values:,} values, and the limit is {MAX_COLUMNS:,}: "
            f"a size of {math.isqrt(MAX_COLUMNS // 3)} in colour, or {math.isqrt(MAX_COLUMNS)} "
            "in grey.",
            "data.size",
        )
    if count * values > MAX_CELLS:
        raise InputError(
            f"{count:,} pictures of {each} are past the limit of {MAX_CELLS:,} values. "
            "Use fewer at a time, or train with a smaller `data.size`."
        )


def _each(read: Callable[[Path], T], files: Sequence[Path], threads: int = 1) -> Iterator[T]:
    """What is read from each file. The bad ones are named together, to be mended at one go."""

    def attempt(path: Path) -> T | InputError:
        try:
            return read(path)
        except InputError as error:
            return InputError(f"{str(path)!r} {error}.")

    faults, pool = [], ThreadPoolExecutor(threads)
    try:
        for found in pool.map(attempt, files) if threads > 1 else map(attempt, files):
            if isinstance(found, InputError):
                faults.append(str(found))
            else:
                yield found
    finally:
        pool.shutdown(cancel_futures=True)
    if len(faults) == 1:
        raise InputError(f"the picture {faults[0]} Replace or remove it.")
    if faults:
        first = f" The first {_MOST_NAMED}:" if len(faults) > _MOST_NAMED else ""
        raise InputError(
            f"{len(faults):,} pictures cannot be used. Replace or remove them.{first} "
            + " ".join(faults[:_MOST_NAMED])
        )


@contextmanager
def _quietly() -> Iterator[None]:
    """Pillow warns of a camera's odd EXIF, and of sizes that are refused here anyway."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=r"PIL\.")
        yield

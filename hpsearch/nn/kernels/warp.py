"""Resampling of images along distorted grids."""

from typing import Annotated

import numpy as np

from hpsearch.nn.kernels.compiling import entry_point
from hpsearch.nn.kernels.signatures import array


@entry_point
def warp(
    images: Annotated[np.ndarray, array(4)],
    affine: Annotated[np.ndarray, array(3, np.float32)],
    fields: Annotated[np.ndarray, array(4, np.float32)],
    out: Annotated[np.ndarray, array(4, writable=True)],
) -> None:
    """Fill `out` with `images` (count, height, width, channels), sampled bilinearly.

    The pixel at p, counted from the centre, is read from `affine[n] @ (p, 1) + fields[n, :, p]`.
    Past the edge, an image repeats its edge.
    """
    count, height, width, channels = images.shape
    zero, bottom, right = np.float32(0), np.float32(height - 1), np.float32(width - 1)
    middle_y, middle_x = bottom / np.float32(2), right / np.float32(2)
    for n in range(count):
        yy, yx, xy, xx = affine[n, 0, 0], affine[n, 0, 1], affine[n, 1, 0], affine[n, 1, 1]
        for i in range(height):
            down = np.float32(i) - middle_y
            row_y = middle_y + affine[n, 0, 2] + yy * down
            row_x = middle_x + affine[n, 1, 2] + xy * down
            for j in range(width):
                across = np.float32(j) - middle_x
                y = min(max(row_y + yx * across + fields[n, 0, i, j], zero), bottom)
                x = min(max(row_x + xx * across + fields[n, 1, i, j], zero), right)
                # Unsigned, so that Numba adds no code for negative indices.
                y0, x0 = np.uint32(y), np.uint32(x)
                y1, x1 = np.uint32(min(y0 + 1, height - 1)), np.uint32(min(x0 + 1, width - 1))
                dy, dx = y - np.float32(y0), x - np.float32(x0)
                for c in range(channels):
                    a, b = images[n, y0, x0, c], images[n, y0, x1, c]
                    upper = a + dx * (b - a)
                    a, b = images[n, y1, x0, c], images[n, y1, x1, c]
                    out[n, i, j, c] = upper + dy * (a + dx * (b - a) - upper)

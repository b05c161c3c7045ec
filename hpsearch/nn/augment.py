"""Random distortions of images."""

import math
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from hpsearch.nn import checks
from hpsearch.nn.checks import BELOW_ONE, NON_NEGATIVE, POSITIVE, documented, parameter

_SHAPE = checks.Allowed(
    "tuple of int",
    "(height, width) or (height, width, channels)",
    lambda v: checks.is_list(v) and len(v) in (2, 3) and all(map(checks.COUNT.accepts, v)),
)


@documented()
@dataclass(kw_only=True, eq=False, repr=False)
class Augment(BaseEstimator):
    """Random distortions of images, for a network's `augment` parameter.

    It learns nothing, so its only attributes are its parameters.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_digits
    >>> from hpsearch import Augment, NetworkClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> augment = Augment(shift=0.5, rotation=10, shape=(8, 8))
    >>> augment(X[:5], np.random.default_rng(0)).shape
    (5, 64)
    >>> network = NetworkClassifier(augment=augment, max_iter=5, random_state=0)
    >>> network.fit(X / 16, y).score(X / 16, y) > 0.9
    True
    """

    shift: float = parameter(0.0, NON_NEGATIVE, "The largest move along each axis, in pixels.")
    rotation: float = parameter(0.0, NON_NEGATIVE, "The largest turn either way, in degrees.")
    scale: float = parameter(0.0, BELOW_ONE, "The largest stretch of each axis, as a fraction.")
    elastic: float = parameter(
        0.0,
        NON_NEGATIVE,
        "The standard deviation of a smooth random displacement of the pixels, in pixels.",
    )
    smoothness: float = parameter(
        4.0,
        POSITIVE,
        "The standard deviation of the Gaussian that smooths that displacement, in pixels.",
    )
    shape: tuple[int, ...] | list[int] | None = parameter(  # noqa: RUF009
        None,
        _SHAPE.or_none(),
        "`(height, width)` or `(height, width, channels)`. None is a square with one channel. A "
        "study sets it.",
    )

    def check_params(self) -> None:
        """Raise a ValueError that names any parameter that cannot work."""
        checks.check_declared(self, prefix="augment__")

    def __call__(self, X: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Distort images.

        Parameters
        ----------
        X : ndarray of shape (n_samples, n_features)
            One flattened image a row.
        rng : numpy.random.Generator
            Draws the distortions.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            A distorted copy.
        """
        from hpsearch.nn.kernels.warp import warp  # A saved network predicts without Numba.

        self.check_params()
        height, width, channels = self._image_shape(X.shape[1])
        dtype = np.result_type(X.dtype, np.float32)
        images = np.require(X, dtype, ["C", "W", "E"]).reshape(-1, height, width, channels)
        out = np.empty_like(images)
        affine, fields = self._affine(len(X), rng), self._fields(len(X), height, width, rng)
        warp[dtype](images, affine, fields, out)
        return out.reshape(X.shape)

    def _image_shape(self, features: int) -> tuple[int, ...]:
        shape = (math.isqrt(features),) * 2 if self.shape is None else tuple(self.shape)
        if math.prod(shape) != features:
            raise ValueError(
                f"augment cannot read {features} features as images of shape {shape}. "
                "Set its shape to (height, width) or (height, width, channels)."
            )
        return (*shape, 1)[:3]

    def _affine(self, count: int, rng: np.random.Generator) -> np.ndarray:
        angle = np.radians(rng.uniform(-self.rotation, self.rotation, count))
        stretch = 1 + rng.uniform(-self.scale, self.scale, (2, 1, count))
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        shift = rng.uniform(-self.shift, self.shift, (2, 1, count))
        maps = np.concatenate([turn / stretch, shift], axis=1)
        return np.ascontiguousarray(maps.transpose(2, 0, 1), np.float32)

    def _fields(self, count: int, height: int, width: int, rng: np.random.Generator) -> np.ndarray:
        """Smoothed noise. It is drawn on a grid as coarse as the smoothing allows."""
        if not self.elastic:
            return np.zeros((count, 2, height, width), np.float32)
        down, across = self._smoother(height) * np.float32(self.elastic), self._smoother(width)
        noise = rng.standard_normal((count * 2 * down.shape[1], across.shape[1]), np.float32)
        return down @ (noise @ across.T).reshape(count, 2, -1, width)

    def _smoother(self, pixels: int) -> np.ndarray:
        """Gaussian weights from grid points to pixels that keep the noise's variance at 1."""
        deviation = min(max(self.smoothness, 0.25), 100 * pixels)
        spacing = max(1.25 * deviation, 1)
        grid = np.arange(-spacing, pixels + spacing, spacing)
        weights = np.exp(-0.5 * ((np.arange(pixels)[:, None] - grid) / deviation) ** 2)
        return (weights / np.linalg.norm(weights, axis=1, keepdims=True)).astype(np.float32)


def as_augment(augment: Any) -> Any:
    """A dict of settings as an `Augment`; anything else as it is."""
    if not isinstance(augment, dict):
        return augment
    known = [field.name for field in fields(Augment)]
    if unknown := [name for name in augment if name not in known]:
        raise ValueError(f"augment has no setting {unknown[0]!r}; it has {', '.join(known)}.")
    return Augment(**augment)

"""The packages that only some commands need."""

from importlib.util import find_spec

from hpsearch.utils.errors import InputError

_MODULES = {
    **{name: (name,) for name in ("lightgbm", "xgboost", "catboost")},
    "mlflow": ("mlflow",),
    "tensorboard": ("tensorboard",),
    "onnx": ("onnx", "onnxruntime"),
    "service": ("fastapi", "python_multipart", "uvicorn"),
}


def has_extra(name: str) -> bool:
    return all(map(find_spec, _MODULES[name]))


def how_to_install(name: str | None) -> str | None:
    """The line that installs an extra, if there is one of that name."""
    return f'In the checkout: pip install ".[{name}]"' if name in _MODULES else None


def require_extra(name: str) -> None:
    if not has_extra(name):
        raise InputError(f"this needs an extra. {how_to_install(name)}")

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


def require_extra(name: str) -> None:
    if not has_extra(name):
        raise InputError(f'this needs an extra. In the checkout: pip install ".[{name}]"')

"""A saved model as one ONNX file, which takes the raw columns."""

from hpsearch.model.onnx.file import export_model

__all__ = ["export_model"]

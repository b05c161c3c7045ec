"""A saved model as one ONNX file, which takes the raw columns."""

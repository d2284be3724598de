"""Writes a model as one ONNX file, quantised or not."""

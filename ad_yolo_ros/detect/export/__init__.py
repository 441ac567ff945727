"""Weights as ONNX of a fixed size, as INT8, or as a TensorRT engine."""

"""Writes a model of skoob's trees as an ONNX graph."""

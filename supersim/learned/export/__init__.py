"""Learned students as ONNX graphs of a whole step, which a web page can run."""

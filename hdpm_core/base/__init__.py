"""Errors, events, the thread pool, safe files, and the tools for Numba kernels and ONNX graphs."""

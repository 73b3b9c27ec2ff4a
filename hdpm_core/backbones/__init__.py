"""The pretrained networks as ONNX graphs, their weights, and the cache of what they compute."""

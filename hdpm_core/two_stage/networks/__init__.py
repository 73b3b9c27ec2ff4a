"""The box head: a proposal network and a refiner of its boxes.

Each network has two forms, which a test holds together: NumPy and kernels that backpropagate, and an ONNX
graph that detects. `losses.py` has what they minimise, and the `*_training.py` files draw their batches.
"""

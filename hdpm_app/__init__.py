"""The window and the command line: two listeners to one training path."""

import os

# Read as NumPy loads. Unlike a limit that is set later, it holds on every thread, so all give the same sums.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

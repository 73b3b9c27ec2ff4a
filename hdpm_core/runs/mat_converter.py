"""A program that converts a `.mat` model to a model file. `model_file.py` runs it in a process of its own."""

import sys
from pathlib import Path

from hdpm_core.base.errors import HdpmError
from hdpm_core.runs.archive import explaining
from hdpm_core.runs.mat_file import read_mat_model
from hdpm_core.runs.model_file import save_model

if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    try:
        with explaining(source, "model"):
            save_model(read_mat_model(source), target)
    except HdpmError as error:
        sys.stdout.buffer.write(str(error).encode(errors="replace"))
        sys.exit(2)

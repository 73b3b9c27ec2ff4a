import os
import subprocess
import sys
from pathlib import Path

import pytest

from hdpm_core.base.kernels import kernel_sources

PROGRAM = """
import numpy as np
from hdpm_core.ops.nms import _survivors
boxes = np.array([[0, 0, 9, 9], [1, 1, 8, 8], [20, 0, 29, 9.0]])
print(_survivors(boxes, 0.5), len(_survivors.stats.cache_hits))
"""


def run_kernel(cache, prelude=""):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", prelude + PROGRAM]
    return subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[2], text=True).strip()


def test_compiled_kernels_are_reused_and_damaged_ones_compiled_again(tmp_path):
    assert [run_kernel(tmp_path), run_kernel(tmp_path)] == ["[0 2] 0", "[0 2] 1"]
    for path in tmp_path.rglob("*.kernel"):
        path.write_bytes(path.read_bytes()[:-100] + bytes(100))
    assert [run_kernel(tmp_path), run_kernel(tmp_path)] == ["[0 2] 0", "[0 2] 1"]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on the size of files")
def test_kernels_run_when_they_cannot_be_saved(tmp_path):
    no_room = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert run_kernel(tmp_path, "import sys; sys.dont_write_bytecode = True; " + no_room) == "[0 2] 0"
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_change_to_any_file_with_a_kernel_or_its_constants_is_noticed():
    package = Path(__file__).parents[2] / "hdpm_core"
    names = {path.relative_to(package).as_posix() for path in kernel_sources(package)}
    assert {"ops/nms.py", "base/vectors.py", "classic/dpm/model.py", "classic/dpm/packing.py"} <= names
    assert "model/tree.py" not in names

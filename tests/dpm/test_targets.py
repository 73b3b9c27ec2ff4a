"""The vector code takes another path on each kind of processor, so each is compiled and run."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import llvmlite.binding
import pytest

ROOT = Path(__file__).parents[2]
TARGETS = {"generic": ("generic", ""), "avx2": ("haswell", "+avx,+avx2,+fma")}


@pytest.mark.parametrize("target", TARGETS)
def test_kernels_agree_with_their_twins_on_other_processors(target):
    if target == "avx2" and not llvmlite.binding.get_host_cpu_features().get("avx2"):
        pytest.skip(f"this {platform.machine()} processor has no AVX2")
    name, features = TARGETS[target]
    tests = ["tests/features/test_hog.py", "tests/dpm/test_search.py", "tests/dpm/test_svm.py"]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests],
        cwd=ROOT,
        env=os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]

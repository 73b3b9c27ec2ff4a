"""The vector code takes another path on each kind of processor, so each is compiled and run."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import llvmlite.binding
import pytest

from hdpm_core.base.vectors import target_features

ROOT = Path(__file__).parents[3]
TARGETS = {"generic": ("generic", ""), "avx2": ("haswell", "+avx,+avx2,+fma")}


@pytest.mark.parametrize("target", TARGETS)
def test_kernels_agree_with_their_twins_on_other_processors(target):
    host = llvmlite.binding.get_host_cpu_features()
    if target == "avx2" and not host.get("avx2"):
        pytest.skip(f"this {platform.machine()} processor has no AVX2")
    if target == "avx2" and not host.get("avx512f"):
        pytest.skip("that is this processor's own path, which the same tests take anyway")
    name, features = TARGETS[target]
    tests = [
        "tests/classic/features/test_hog.py",
        "tests/classic/dpm/test_search.py",
        "tests/classic/dpm/test_svm.py",
    ]
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests],
        cwd=ROOT,
        env=os.environ | {"NUMBA_CPU_NAME": name, "NUMBA_CPU_FEATURES": features},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]


@pytest.mark.parametrize(
    ("triple", "processor", "listed", "expected"),
    [
        ("arm64-apple-darwin", "apple-m1", "", {"neon", "dotprod"}),
        ("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon,+crc", {"neon", "crc", "dotprod"}),
        ("aarch64-unknown-linux-gnu", "cortex-a72", "+neon", {"neon"}),
        ("aarch64-pc-windows-msvc", "generic", "+dotprod", {"neon", "dotprod"}),
        ("x86_64-unknown-linux-gnu", "haswell", "+avx2,-avx512f", {"avx2"}),
    ],
)
def test_an_arm_processors_name_tells_what_is_not_listed(triple, processor, listed, expected):
    llvmlite.binding.initialize_all_targets()
    llvmlite.binding.initialize_all_asmprinters()
    assert target_features(triple, processor, listed) == expected

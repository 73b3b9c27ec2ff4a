"""Runs the tests most likely to break, on the newest Python to be had, with the newest packages.

The oldest Python alone would not show this, since libraries drop it first. The environment is made afresh.
"""

import os
import runpy
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
NEWEST = runpy.run_path(str(ROOT / "start.py"))["NEWEST_PYTHON"][1]
TESTS = (
    "tests/test_privacy.py",
    "tests/app/test_datasets.py",
    "tests/app/test_video.py",
    "tests/audit",
    "tests/base/test_download.py",
    "tests/base/test_onnx_graph.py",
    "tests/base/test_workers.py",
    "tests/cli/test_basics.py",
    "tests/data/test_images.py",
    "tests/data/test_video.py",
    "tests/export/test_video_export.py",
    "tests/released/test_default_run.py",
    "tests/two_stage/test_networks.py",
)


def pythons(folder: Path) -> Iterator[Path | str]:
    """Newest first: on the path, from pyenv, or, for the newest of all, made by micromamba."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    for minor in range(NEWEST, sys.version_info.minor, -1):
        if on_path := shutil.which(f"python3.{minor}"):
            yield on_path
        yield from pyenv.glob(f"versions/3.{minor}.*[0-9]/bin/python")
        if minor == NEWEST and shutil.which("micromamba"):
            create = ["micromamba", "create", "--quiet", "--yes", "--prefix", folder, "--channel=conda-forge"]
            if subprocess.call([*create, f"python=3.{minor}"]) == 0:
                yield folder / "bin/python"
    if sys.version_info.minor < NEWEST:
        print("Found no newer Python, so only the packages are the newest.", flush=True)
    yield sys.executable


def main() -> int:
    with tempfile.TemporaryDirectory() as name:
        environment = Path(name) / "environment"
        for base in pythons(Path(name) / "python"):
            # pyenv puts a name on the path even for a Python that it will not start.
            if (
                subprocess.run([base, "-m", "venv", "--clear", environment], capture_output=True).returncode
                == 0
            ):
                break
        python = environment / "bin/python"
        install = ["-m", "pip", "install", "--quiet", "--no-compile", "--editable", ".[dev]"]
        for arguments in (["--version"], install, ["-m", "pytest", "-q", *TESTS]):
            if status := subprocess.call([python, *arguments], cwd=ROOT):
                return status
    return 0


if __name__ == "__main__":
    sys.exit(main())

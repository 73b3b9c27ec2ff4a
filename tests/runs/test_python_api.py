import re
import shutil
import subprocess
import sys
from pathlib import Path

import hdpm_core

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs/reference/python.md").read_text("utf-8")


def test_the_documented_examples_run_without_qt(own_copy, demo):
    names = (own_copy / "train.txt").read_text().split()
    (own_copy / "train.txt").write_text("\n".join(names[:30]))
    (own_copy / "test.txt").write_text("\n".join(names[30:]))
    shutil.copy(demo.photos[0], own_copy.parent / "photo.jpg")
    stills = MANUAL.split("## Video")[0]  # test_video_export.py runs the rest
    examples = "".join(re.findall(r"```python\n(.*?)```", stills, re.DOTALL))
    program = f"import sys\nsys.path.insert(0, {str(ROOT)!r})\n{examples}assert 'PySide6' not in sys.modules"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=own_copy.parent, text=True)
    assert re.search(r"^fish [01]\.\d\d at ", output, re.MULTILINE)
    assert float(re.search(r"^AP (\S+)", output, re.MULTILINE)[1]) > 50
    assert re.search(r"^\d+ outliers\nStopped\n.*whale", output, re.MULTILINE)


def test_every_public_name_exists_and_is_documented():
    for name in hdpm_core.__all__:
        assert getattr(hdpm_core, name).__name__ == name
        assert re.search(rf"[`.]{name}\b", MANUAL) and name in dir(hdpm_core)

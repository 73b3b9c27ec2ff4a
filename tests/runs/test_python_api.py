import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_documented_example_runs_without_qt(own_copy, demo):
    (example,) = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"), re.DOTALL
    )
    shutil.copy(demo.photos[0], own_copy.parent / "photo.jpg")
    program = f"import sys\nsys.path.insert(0, {str(ROOT)!r})\n{example}assert 'PySide6' not in sys.modules"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=own_copy.parent, text=True)
    assert output.startswith("fish 0.")

"""Builds the wheel, installs it outside the checkout, and trains, detects, clicks and opens the window there.

Run it with a Python that has HDPM's dependencies: they are not installed again. It downloads the weights.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = {"hdpm_core": "hdpm_core", "hdpm_app": "hdpm_app", "resources": "hdpm_resources"}  # by folder
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
TRAINING_IMAGES = 7  # too few to hold any out, so only one box head is trained


def install(folder: Path) -> Path:
    """From a copy, since setuptools would also pack what an earlier build left in the checkout."""
    source, site = folder / "source", folder / "site"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", folder, source], check=True)
    (wheel,) = folder.glob("*.whl")
    subprocess.run([*PIP, "install", "--no-deps", "--no-compile", "--target", site, wheel], check=True)
    files = [
        name / path.relative_to(source / package)
        for package, name in PACKAGES.items()
        for path in (source / package).rglob("*")
    ]
    if missing := [str(file) for file in files if not (site / file).exists()]:
        sys.exit(f"The wheel lacks {', '.join(missing)}.")
    for kernel in ROOT.glob("hdpm_core/**/*.kernel"):  # what the tests have compiled; a checksum guards each
        (cache := site / kernel.parent.relative_to(ROOT)).mkdir(exist_ok=True)
        shutil.copy(kernel, cache)
    return site


def use(site: Path) -> None:
    """Runs in a second Python, which finds the installed wheel first."""
    import hdpm_resources

    import hdpm_app.launch
    import hdpm_core.demo.dataset
    from hdpm_core.data.boxes import iou

    assert all(site in Path(package.__file__).parents for package in (hdpm_app, hdpm_core, hdpm_resources))
    demo = hdpm_core.demo.dataset.draw_demo(Path("reef"))
    listing = demo.folder / "ImageSets/Main/train.txt"
    listing.write_text("\n".join(listing.read_text().split()[:TRAINING_IMAGES]))

    def hdpm(*arguments: object) -> str:
        return subprocess.check_output([site / "bin/hdpm", *map(str, arguments)], text=True)

    # One of its own: so few boxes of four looks teach HOG too little for any other.
    image = next(image for image in hdpm_core.open_dataset(demo.folder).training_images() if image.labels)
    for run, *options in (["run"], ["hog-run", "--features=hog", "--max-depth=1"]):
        hdpm("train", demo.folder, "--class", demo.class_name, "--preset=quick", "--out", run, *options)
        assert demo.class_name in hdpm("detect", run, image.path, "--json")

    x0, y0, x1, y1 = box = image.labels[0].box
    assert any(
        iou(box, each) > 0.5 for each in hdpm_core.boxes_at(image.read(), (x0 + x1) / 2, (y0 + y1) / 2)
    )

    from PySide6.QtWidgets import QApplication

    application = QApplication([])
    window = hdpm_app.launch.create_window()
    sys.excepthook = sys.__excepthook__  # or the window would show a failed check, and nobody else
    window.show()
    window.workspace.open(Path("run"))
    while window.workspace.jobs.busy:
        application.processEvents()
    assert window.workspace.training.model.class_names == (demo.class_name,)
    assert not window.windowIcon().pixmap(32).isNull() and not window.grab().isNull()
    window.close()
    while window.isVisible():
        application.processEvents()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        site = install(folder)
        environment = os.environ | {
            "PYTHONPATH": str(site),
            "QT_QPA_PLATFORM": "offscreen",
            "HDPM_CACHE_DIR": str(folder / "cache"),
            "HDPM_DATA_DIR": str(folder / "data"),
        }
        command = [sys.executable, "-P", Path(__file__).resolve(), site]
        subprocess.run(command, cwd=folder, env=environment, check=True, timeout=600)
    print("The wheel installs, trains, detects, boxes a click and opens its window.")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        use(Path(sys.argv[1]))
    else:
        main()

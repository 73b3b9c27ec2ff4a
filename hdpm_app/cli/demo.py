"""hdpm demo"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hdpm_app.cli.gui import is_invisible, why_no_window
from hdpm_app.cli.output import note, show
from hdpm_app.cli.progress import monitored
from hdpm_core.backbones.weights import download_megabytes, missing, prepare_weights
from hdpm_core.base.errors import HdpmError
from hdpm_core.base.files import atomic_write
from hdpm_core.model.settings import Settings

if TYPE_CHECKING:
    from PIL.Image import Image

DEFAULT_FOLDER = Path("hdpm-demo")
PICTURES = ("tree.png", "outliers.png", "detections.png")
_SIGNATURE = "HDPM demo"  # in each picture's metadata, to tell ours from a user's file of the same name


def demo(
    headless: Annotated[
        bool, typer.Option("--headless", help="Stay in the terminal and write pictures.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help=f"Where to write; ./{DEFAULT_FOLDER} when headless.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="When headless, train afresh.")] = False,
) -> None:
    """Draw a small dataset and train on it."""
    if not headless:
        reason = "There is no display." if is_invisible() else why_no_window()
        if reason is None:
            from hdpm_app.launch import run_window

            _fetch_weights()  # the window downloads nothing unasked, and takes HOG if they are missing
            raise typer.Exit(run_window(demo=True, demo_folder=out / "dataset" if out else None))
        note(f"{reason} The demo runs in the terminal.")
    _run_in_terminal(out or DEFAULT_FOLDER, overwrite)


def _fetch_weights() -> bool:
    """Tells whether the default detector has its weights."""
    wanted = Settings().weights
    if lacking := missing(wanted):
        names = " and ".join(weights.name for weights in lacking)
        note(f"The default detector needs {names} from Hugging Face, {download_megabytes(lacking)} MB.")
    try:
        with monitored() as monitor:
            prepare_weights(wanted, monitor)
    except HdpmError:
        note("The download failed, so the demo uses HOG, which needs none. `hdpm weights` says why.")
    return not missing(wanted)


def _settings(run: Path, overwrite: bool) -> Settings:
    """A second demo goes on with the first one's detector, whatever can be had now."""
    from hdpm_app.cli.opening import run_header

    if not overwrite and (earlier := run_header(run)):
        on_hog = earlier.settings.features == "hog"
    else:
        on_hog = not _fetch_weights()
    return Settings(features="hog") if on_hog else Settings.from_preset("quick")


def _run_in_terminal(out: Path, overwrite: bool) -> None:
    for name in PICTURES:
        _require_ours(out / name)

    from hdpm_app.cli.training_output import train_and_show
    from hdpm_core.data.images import read_image
    from hdpm_core.data.opening import open_dataset
    from hdpm_core.demo.dataset import draw_demo
    from hdpm_core.evaluation.scoring import evaluate
    from hdpm_core.model.model_file import load_model
    from hdpm_core.pictures.detections import draw_detection_sheet
    from hdpm_core.pictures.outliers import draw_outliers
    from hdpm_core.pictures.tree import draw_tree
    from hdpm_core.review.outliers import rank_outliers

    with monitored() as monitor:
        drawn = draw_demo(out / "dataset", monitor=monitor)
        dataset = open_dataset(drawn.folder, monitor)
    settings = _settings(out / "run", overwrite)
    run = train_and_show(dataset, [drawn.class_name], out / "run", settings, overwrite=overwrite)
    tree, model = run.trees[drawn.class_name], load_model(run.folder)

    with monitored() as monitor:
        ap = evaluate(model, dataset, "test", monitor)[drawn.class_name].ap
        photos = [read_image(photo) for photo in drawn.photos]
        detections = list(monitor.map(model.detect, photos))
    show(f"Test AP of {drawn.class_name}: {ap:.1f}")

    pictures = (
        draw_tree(tree),
        draw_outliers(tree, rank_outliers(tree)),
        draw_detection_sheet(list(zip(photos, detections, strict=True))),
    )
    for name, picture in zip(PICTURES, pictures, strict=True):
        _write_picture(picture, out / name)
        show(f"Wrote {out / name}")


def _require_ours(path: Path) -> None:
    from PIL import Image

    try:
        with Image.open(path, formats=["PNG"]) as picture:
            ours = picture.info.get("Software") == _SIGNATURE
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError:
        ours = False
    if not ours:
        raise HdpmError(f"The demo would replace {path}, which it did not write. Choose another --out.")


def _write_picture(picture: "Image", path: Path) -> None:
    from PIL.PngImagePlugin import PngInfo

    metadata = PngInfo()
    metadata.add_text("Software", _SIGNATURE)
    with atomic_write(path) as stream:
        picture.save(stream, "PNG", pnginfo=metadata)

"""A dataset and settings that grow a real tree in seconds."""

import shutil

from hdpm_core.classic.recipe import DpmSettings
from hdpm_core.model.settings import Settings

_DPM = DpmSettings(max_components=1, parts=2, part_rounds=(1, 1), images_per_round=4, last_round_images=10)
SETTINGS = Settings(features="hog", max_depth=3, dpm=_DPM, node_dpm=_DPM, refit_images=0)
# For the tests that need a good model.
_BETTER = DpmSettings(max_components=1, part_rounds=(1, 1), images_per_round=10)
BETTER_SETTINGS = Settings(features="hog", max_depth=3, dpm=_BETTER, node_dpm=_BETTER)


def copy_part(demo, folder, images=50):
    names = (demo.folder / "ImageSets/Main/train.txt").read_text().split()[:images]
    for kind, suffix in (("JPEGImages", "jpg"), ("Annotations", "xml")):
        (folder / kind).mkdir(parents=True)
        for name in names:
            shutil.copy(demo.folder / kind / f"{name}.{suffix}", folder / kind)
    (folder / "train.txt").write_text("\n".join(names))
    return folder


def model_bytes(run_folder):
    return (run_folder / "model.hdpm").read_bytes()

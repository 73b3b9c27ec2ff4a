# PyInstaller's recipe for a folder that runs without Python. See docs/guide/install.md.
from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

PACKAGES = ("hdpm_core", "hdpm_app", "hdpm_resources")

analysis = Analysis(
    ["frozen_main.py"],
    # Some of our modules are imported only by name.
    hiddenimports=[module for package in PACKAGES for module in collect_submodules(package)],
    datas=[*copy_metadata("hdpm"), *(file for package in PACKAGES for file in collect_data_files(package))],
    # As source files: Numba caches only what has one, and base/kernels.py digests them.
    module_collection_mode={"hdpm_core": "py"},
    # A cluster's workers need the same Python installation as their client, which this folder is not.
    excludes=["dask", "distributed", "tkinter"],
)
program = EXE(PYZ(analysis.pure), analysis.scripts, exclude_binaries=True, name="hdpm", upx=False)
COLLECT(program, analysis.binaries, analysis.datas, name="hdpm", upx=False)

#!/usr/bin/env python3
"""Sets HDPM up in .venv beside this file, and runs it.

python3 start.py demo [--headless]      the demo
python3 start.py test [PYTEST ARGS]     the tests; -m "not slow" leaves the quick ones
python3 start.py lint                   ruff, mypy and import-linter
python3 start.py [COMMAND ...]          any other hdpm command; with none, the window
"""

# Standard library only, and no syntax newer than Python 3.6, so that an old Python reaches our message.
import ctypes
import hashlib
import importlib.util
import os
import platform
import shutil
import signal
import subprocess
import sys
from pathlib import Path

# Where the dependencies have wheels: ONNX Runtime sets the newest Python, and PySide6 the oldest systems.
OLDEST_PYTHON, NEWEST_PYTHON = (3, 11), (3, 14)
OLDEST_MACOS = (14, 0)
OLDEST_GLIBC = {"x86_64": (2, 34), "aarch64": (2, 39)}
ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
STAMP = VENV / "installed.txt"

# What Qt's wheels link against and do not bring, with the Debian package of each.
QT_LIBRARIES = {
    "libEGL.so.1": "libegl1",
    "libGL.so.1": "libgl1",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libfreetype.so.6": "libfreetype6",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libxkbcommon.so.0": "libxkbcommon0",
    "libX11.so.6": "libx11-6",
    "libX11-xcb.so.1": "libx11-xcb1",
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-image.so.0": "libxcb-image0",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-randr.so.0": "libxcb-randr0",
    "libxcb-render.so.0": "libxcb-render0",
    "libxcb-render-util.so.0": "libxcb-render-util0",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxcb-shm.so.0": "libxcb-shm0",
    "libxcb-sync.so.1": "libxcb-sync1",
    "libxcb-util.so.1": "libxcb-util1",
    "libxcb-xfixes.so.0": "libxcb-xfixes0",
    "libxcb-xkb.so.1": "libxcb-xkb1",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
}
FONT_PACKAGE = "fonts-dejavu-core"
LINTERS = (["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"])


def main(arguments: "list[str]") -> int:
    command = arguments[0] if arguments else "gui"
    make_environment()
    install(with_tools=command in ("test", "lint"))
    if command == "test" or opens_window(command, arguments):
        provide_qt_libraries()

    if command == "lint":
        failed = [
            tool for tool, *rest in LINTERS if subprocess.call([str(PYTHON.parent / tool), *rest], cwd=ROOT)
        ]
        return 1 if failed else 0
    if command == "test":
        os.chdir(ROOT)
        return hand_over(["-m", "pytest", *arguments[1:]])
    return hand_over(["-P", "-m", "hdpm_app", *arguments])


def opens_window(command: str, arguments: "list[str]") -> bool:
    has_display = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    return has_display and command in ("gui", "demo") and not {"--headless", "--help", "-h"} & set(arguments)


def obstacle() -> str:
    """Why pip would find no wheels for this Python, which it would not say clearly. Empty if it would."""
    machine, python = platform.machine(), sys.version_info[:2]
    if not OLDEST_PYTHON <= python <= NEWEST_PYTHON:
        return (
            f"HDPM needs Python {dotted(OLDEST_PYTHON)} to {dotted(NEWEST_PYTHON)}, and this is "
            f"{dotted(python)}. Run start.py with one of those."
        )
    if sys.maxsize < 2**32:
        return "HDPM needs a 64-bit Python, and this is a 32-bit one."
    if sys.platform == "darwin":
        if machine == "x86_64":
            return (
                "HDPM does not run on Intel Macs, because Numba, which it needs, is no longer built for "
                "them. If this Mac has Apple silicon, run start.py with a Python for arm64."
            )
        macos = platform.mac_ver()[0]
        if numbers(macos) < OLDEST_MACOS:
            return f"HDPM needs macOS {OLDEST_MACOS[0]} or newer, for Qt and PyAV, and this is {macos}."
    if sys.platform == "linux":
        if machine not in OLDEST_GLIBC:
            return f"HDPM needs an x86-64 or 64-bit Arm processor, and this is {machine}."
        library, version = platform.libc_ver()
        if library != "glibc" or numbers(version) < OLDEST_GLIBC[machine]:
            found = version if library == "glibc" else "another C library"
            return (
                f"On {machine}, HDPM needs a Linux with glibc {dotted(OLDEST_GLIBC[machine])} or newer, "
                f"for Qt, and this one has {found}. Ubuntu 24.04 and Debian 13 will do."
            )
    return ""


def numbers(version: str) -> "tuple[int, ...]":
    return tuple(int(part) for part in (version + ".0").split(".")[:2])


def dotted(version: "tuple[int, ...]") -> str:
    return ".".join(map(str, version))


def make_environment() -> None:
    if os.access(PYTHON, os.X_OK) and any(PYTHON.parent.glob("pip*")):
        return
    if obstacle():
        fail(obstacle())
    if importlib.util.find_spec("ensurepip") is None:  # Debian ships it apart from Python
        package = "python{}.{}-venv".format(*sys.version_info)
        if not install_system_packages([package]):
            fail(f"This Python cannot make a virtual environment. Type:  {apt_command([package])}")
    say(f"Making {VENV}")
    if subprocess.call([sys.executable, "-m", "venv", "--clear", str(VENV)], stdout=sys.stderr):
        fail(f"Could not make {VENV}. The lines above say why.")


def install(with_tools: bool) -> None:
    """Install the project, unless this pyproject.toml is already installed from this folder."""
    digest = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    extras = "[dev]" if with_tools else ""
    if STAMP.is_file() and STAMP.read_text() in (digest + extras, digest + "[dev]"):
        return
    say("Installing HDPM and its Python packages. This is done once, and takes a minute or two.")
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*pip, "--editable", "." + extras], cwd=ROOT, stdout=sys.stderr):
        fail("Could not install the Python packages. The lines above say why.")
    STAMP.write_text(digest + extras)


def provide_qt_libraries() -> None:
    if sys.platform != "linux":
        return
    missing = [library for library in QT_LIBRARIES if not can_load(library)]
    packages = [QT_LIBRARIES[library] for library in missing] + ([] if has_font() else [FONT_PACKAGE])
    if not packages or install_system_packages(packages):
        return
    if shutil.which("apt-get"):
        say(f"The window needs system packages that are missing. Type:  {apt_command(packages)}")
    else:
        say(f"The window needs these from your system's packages: {', '.join(missing) or 'a font'}.")


def can_load(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def has_font() -> bool:
    return any(Path("/usr/share/fonts").rglob("*.[ot]t[fc]"))


def install_system_packages(packages: "list[str]") -> bool:
    """Install with apt where that needs no password. Tells whether it worked."""
    if not shutil.which("apt-get"):
        return False
    as_root = [] if os.geteuid() == 0 else ["sudo", "-n"]
    if as_root and (
        not shutil.which("sudo") or subprocess.call([*as_root, "true"], stderr=subprocess.DEVNULL)
    ):
        return False
    say(f"Installing system packages: {' '.join(packages)}")
    apt = [*as_root, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    subprocess.call([*apt, "update"], stdout=subprocess.DEVNULL)
    apt_install = [*apt, "install", "--yes", "--no-install-recommends", *packages]
    return subprocess.call(apt_install, stdout=subprocess.DEVNULL) == 0


def apt_command(packages: "list[str]") -> str:
    return f"sudo apt-get update && sudo apt-get install {' '.join(packages)}"


def hand_over(arguments: "list[str]") -> int:
    """Become the environment's Python, so that Ctrl+C reaches it alone. Windows can only start a child."""
    command = [str(PYTHON), *arguments]
    if sys.platform != "win32":
        os.execv(command[0], command)
    # The child gets Ctrl+C too, and stops in good order. A KeyboardInterrupt here would kill it first.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def fail(message: str) -> None:
    say(message)
    sys.exit(2)


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(130)

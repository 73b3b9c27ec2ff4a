"""Nothing leaves the computer but the named downloads. Each test watches a fresh Python in an empty home."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hdpm_core.backbones.weights import DINOV2

ROOT = Path(__file__).resolve().parents[1]
# ONNX Runtime reports from native code, which the hook cannot see. So it refuses an import that is too soon.
GUARD = """
import os, sys

def guard(event, details):
    too_soon = event == "import" and details[0] == "onnxruntime" and os.getenv("ORT_DISABLE_TELEMETRY") != "1"
    host = details[0] if event == "socket.getaddrinfo" else "127.0.0.1"
    if too_soon or host != "127.0.0.1":
        print(event, details[0], file=sys.stderr, flush=True)
        os._exit(1)

sys.addaudithook(guard)
"""


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


def run_in(home, code, **variables):
    """Without CI's variables, by which a library may tell that it should keep quiet."""
    kept = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    folders = dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA", "TMPDIR", "TEMP"), str(home))
    environment = kept | folders | {"PYTHONPATH": str(ROOT)} | variables
    subprocess.run([sys.executable, "-c", GUARD + code], cwd=home, env=environment, check=True)


def test_running_a_network_stores_no_device_id(home):
    code = """
import numpy as np
from hdpm_core.base.onnx_graph import Graph, Session, gpu_provider
graph = Graph()
session = Session(graph, {"y": graph.input("x", np.float32, [1]) + 1.0}, gpu_provider())
assert session(x=np.ones(1, np.float32))[0] == 2
"""
    run_in(home, code)
    assert list(home.rglob("*")) == []


def test_a_script_that_imports_the_runtime_after_hdpm_stores_none_either(home):
    run_in(home, "import hdpm_core, onnxruntime")
    assert list(home.rglob("*")) == []


def test_a_download_is_one_request_that_says_nothing_of_the_user(home, hub):
    code = "from hdpm_app.cli import run; assert run(['weights']) == 2  # the stand-in has other weights"
    run_in(home, code, HF_ENDPOINT=hub.address, HF_TOKEN="hf_made_up", AI_AGENT="made-up")
    ((method, path, headers),) = hub.requests
    assert (method, path) == ("GET", f"/{DINOV2.name}/resolve/{DINOV2.revision}/model.safetensors")
    headers.pop("X-Amzn-Trace-Id", None)  # random, and new for each request
    assert set(headers) == {"Host", "Accept", "Accept-Encoding", "Connection", "User-Agent"}
    assert headers["User-Agent"].startswith("python-httpx") and ";" not in headers["User-Agent"]
    assert list(home.rglob("*")) == []

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from hdpm_core.backbones.backbone import FeatureMaps
from hdpm_core.backbones.store import Store
from hdpm_core.two_stage.data.scratch import Scratch


@pytest.mark.parametrize(("free", "cache_stays"), [(10**9, True), (10**6, False)])
def test_the_cache_gives_up_its_room_only_on_a_full_disk(free, cache_stays, tmp_path, monkeypatch):
    monkeypatch.setenv("HDPM_CACHE_DIR", str(tmp_path))
    store, rng = Store(), np.random.default_rng(0)
    assert store.write(cached := store.claim("features", costly=True), [np.zeros(100, np.uint8)])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=free))
    maps = FeatureMaps(*(rng.integers(0, 100, (side, side, 3), np.uint8) for side in (2, 4, 28)))
    read = Scratch().keep(maps)
    assert cached.exists() == cache_stays
    assert all(map(np.array_equal, read(), maps))

from hdpm_core.backbones.cache_space import cache_limit, pyramid_folder
from tests.data.making import write


def test_cache_shows_limits_and_clears(hdpm, tmp_path, monkeypatch):
    monkeypatch.setenv("HDPM_CACHE_DIR", str(tmp_path))
    write(pyramid_folder() / "one", "x" * 20_000_000)
    assert hdpm("cache").out == f"Folder: {pyramid_folder()}\nSize:   0.02 GB\nLimit:  10 GB\n"
    hdpm("cache", "--limit", "-1", "--clear").assert_mistake("-1")
    assert "0.02 GB\nLimit:  2.5 GB" in hdpm("cache", "--limit", "2.5").out and cache_limit() == 2.5e9
    assert "0.00 GB" in hdpm("cache", "--clear").out and not list(pyramid_folder().iterdir())

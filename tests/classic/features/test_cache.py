import errno
from pathlib import Path

import numpy as np
import pytest

from hdpm_core.backbones.cache_space import DEFAULT_LIMIT, clear_cache
from hdpm_core.backbones.store import RelayStore, Store
from hdpm_core.base.errors import HdpmError
from hdpm_core.classic.features.cache import PyramidCache
from hdpm_core.classic.features.hog import Hog


class CountingReader:
    def __init__(self, seed=0):
        self.image = np.random.default_rng(seed).integers(0, 256, (80, 100, 3), np.uint8)
        self.calls = 0

    def __call__(self):
        self.calls += 1
        return self.image


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HDPM_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/pyramids"


def assert_is_pyramid_of(pyramid, read):
    expected = Hog().pyramid(read.image, 1.0, 5)
    for name in ("cells", "levels", "cell_pixels", "per_octave", "border", "image_size"):
        np.testing.assert_array_equal(getattr(pyramid, name), getattr(expected, name))


def test_a_pyramid_is_computed_once_also_across_jobs():
    read = CountingReader()
    for _ in range(2):
        load = PyramidCache(Hog(), Store(DEFAULT_LIMIT)).loader("a", 1.0, read)
        assert_is_pyramid_of(load(), read)
        assert_is_pyramid_of(load(), read)
    assert read.calls == 1


def test_other_content_scale_or_levels_is_another_entry():
    read = CountingReader()
    for content, scale, levels in [("a", 1.0, 3), ("b", 1.0, 3), ("a", 0.5, 3), ("a", 1.0, 2)]:
        hog = Hog()
        hog.levels_per_octave = levels
        PyramidCache(hog, Store(DEFAULT_LIMIT)).loader(content, scale, read)()
    assert read.calls == 4


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-64], lambda data: data[:-9] + b"\xff" * 9]
)
def test_a_damaged_entry_is_computed_again(folder, damage):
    read = CountingReader()
    PyramidCache(Hog(), Store(DEFAULT_LIMIT)).loader("a", 1.0, read)()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    load = PyramidCache(Hog(), Store(DEFAULT_LIMIT)).loader("a", 1.0, read)
    assert_is_pyramid_of(load(), read)
    assert_is_pyramid_of(load(), read)
    assert read.calls == 2


def test_an_unwritable_cache_only_costs_time(folder):
    folder.parent.write_text("a file where the folder should be")
    read = CountingReader()
    load = PyramidCache(Hog(), Store(DEFAULT_LIMIT)).loader("a", 1.0, read)
    assert_is_pyramid_of(load(), read)
    assert_is_pyramid_of(load(), read)
    assert read.calls == 1  # the boxes of one image share its pyramid even so


def test_at_the_limit_earlier_jobs_give_way_and_this_job_keeps_what_it_has(folder):
    size = Hog().pyramid(CountingReader().image, 1.0, 5).cells.nbytes
    limit, readers = int(2.5 * size), [CountingReader(seed) for seed in range(5)]
    PyramidCache(Hog(), Store(limit)).loader("earlier", 1.0, CountingReader())()
    cache = PyramidCache(Hog(), Store(limit))
    for load in 2 * [cache.loader(str(index), 1.0, read) for index, read in enumerate(readers)]:
        load()
    assert [read.calls for read in readers] == [1, 1, 2, 2, 2]
    assert sum(path.stat().st_size for path in folder.iterdir()) <= limit


def test_costly_files_outlast_newer_cheap_ones():
    def put(key, costly):
        store = Store(2500)
        path = store.claim(key, costly=costly)
        assert store.write(path, [np.zeros(1000, np.uint8)])
        return path

    paths = [put("tokens", True), put("a", False), put("b", False)]
    assert [path.exists() for path in paths] == [True, False, True]


def refuse_as_windows_does_a_mapped_file(monkeypatch, method, mapped):
    real = getattr(Path, method)

    def refusing(*paths, **options):
        if paths[-1].name == mapped.name:
            raise PermissionError(errno.EACCES, "Access is denied")
        return real(*paths, **options)

    monkeypatch.setattr(Path, method, refusing)


def test_clearing_goes_on_past_a_file_in_use_and_says_so(folder, monkeypatch):
    store = Store(DEFAULT_LIMIT)
    for key in "abcd":
        store.write(store.claim(key), [np.zeros(10, np.uint8)])
    refuse_as_windows_does_a_mapped_file(monkeypatch, "unlink", first := next(folder.glob("*")))
    with pytest.raises(HdpmError, match="cleared but for 1 of its files"):
        clear_cache()
    assert list(folder.iterdir()) == [first]


def test_an_entry_that_another_job_has_just_written_and_mapped_counts_as_kept(monkeypatch):
    ours, theirs, parts = Store(DEFAULT_LIMIT), Store(DEFAULT_LIMIT), [np.arange(10, dtype=np.uint8)]
    theirs.write(path := theirs.claim("a"), parts)
    refuse_as_windows_does_a_mapped_file(monkeypatch, "replace", path)
    assert (ours.write(ours.claim("a"), parts), ours.overflowed) == (True, False)


def test_a_relay_hands_on_what_a_machine_computes_and_what_it_has_cached(tmp_path, monkeypatch):
    cache = Store(DEFAULT_LIMIT)
    cache.write(cache.claim("cached"), [np.uint8([1, 2])])
    sender = RelayStore(DEFAULT_LIMIT, tmp_path / "relay", sending=True)
    sender.read(sender.claim("cached"))
    sender.write(sender.claim("computed"), [np.uint8([3])])
    monkeypatch.setenv("HDPM_CACHE_DIR", str(tmp_path / "another machine"))
    receiver = RelayStore(DEFAULT_LIMIT, tmp_path / "relay", sending=False)
    assert [receiver.read(receiver.claim(key)).tolist() for key in ("cached", "computed")] == [[1, 2], [3]]

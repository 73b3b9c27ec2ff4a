"""The kinds of feature, by the names that settings and model files use."""

from functools import cache

from hdpm_core.base.errors import HdpmError
from hdpm_core.features.pyramid import Extractor


@cache
def extractor_named(name: str) -> Extractor:
    if name != "hog":
        raise HdpmError(f"There are no features called {name!r}. This version has hog.")
    from hdpm_core.features.hog import Hog  # loads Numba, which is slow

    return Hog()

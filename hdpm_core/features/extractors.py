"""The kinds of feature, by the names that settings and model files use."""

from functools import cache

from hdpm_core.base.errors import HdpmError
from hdpm_core.features.pyramid import Extractor

# Known without loading an extractor, so that files can be checked quickly.
CHANNELS = {"hog": 32}


@cache
def extractor_named(name: str) -> Extractor:
    if name not in CHANNELS:
        raise HdpmError(f"There are no features called {name!r}. This version has {', '.join(CHANNELS)}.")
    from hdpm_core.features.hog import Hog  # loads Numba, which is slow

    return Hog()

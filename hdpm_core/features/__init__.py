"""Feature extractors, the pyramid and its cache."""

"""Settings, errors, events, the thread pool and safe files."""

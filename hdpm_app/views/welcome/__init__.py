"""The first page: ways to begin, and recent work."""

"""Backbones, their feature pyramids and the cache."""

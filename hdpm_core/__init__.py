"""Hierarchical Deformable Part Models: everything but the window and the command line."""

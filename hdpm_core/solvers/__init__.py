"""The convex solvers that both detectors use."""

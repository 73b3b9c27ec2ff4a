"""Edits and verdicts laid over a dataset's files, saving them, and backups."""

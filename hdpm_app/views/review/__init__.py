"""The ranked outliers beside the editor."""

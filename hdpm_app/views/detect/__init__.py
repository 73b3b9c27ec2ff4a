"""The detector on images of the user's choice."""

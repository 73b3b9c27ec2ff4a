"""The style sheet and the pictures of the window."""

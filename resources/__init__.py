"""The style sheet and the pictures of the window. This folder is installed as `hdpm_resources`."""

"""The window and the command line: two listeners to one training path."""

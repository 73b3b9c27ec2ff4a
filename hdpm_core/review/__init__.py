"""The order in which annotations deserve a second look."""

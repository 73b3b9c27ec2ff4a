"""The ranked queue, or what a node ablated, beside the editor."""

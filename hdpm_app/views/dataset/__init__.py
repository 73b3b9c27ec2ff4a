"""What a dataset holds, and the editor for its boxes."""

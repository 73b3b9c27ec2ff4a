"""The tree of sub-categories: its growth, and the selection and fusion of its nodes."""

"""The tree of sub-categories: its growth, the selection of nodes and the final detector."""

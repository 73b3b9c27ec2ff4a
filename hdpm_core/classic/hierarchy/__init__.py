"""Growing a class's tree, and selecting the nodes that detect."""

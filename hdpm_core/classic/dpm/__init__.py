"""One Deformable Part Model, and its sliding-window search."""

"""One Deformable Part Model: how it scores and how it is trained."""

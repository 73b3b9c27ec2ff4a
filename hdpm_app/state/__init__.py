"""What the window knows, in plain models that the views subscribe to."""

"""How well the detector does on labelled images, and where it goes wrong."""

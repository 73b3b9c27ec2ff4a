"""Each class's tree of DPMs that score a given box, and how it grows."""

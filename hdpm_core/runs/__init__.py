"""Model files and run folders; drives training and evaluation."""

"""The Visual Similarity Network, which groups boxes that look alike."""

"""Image networks: building, training and feature extraction."""

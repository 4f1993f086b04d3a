"""Layer 2: the networks that the subjects share."""

"""Layer 3: each subject's own maps and time courses."""

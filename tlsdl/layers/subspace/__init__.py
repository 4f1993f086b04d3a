"""Layer 1: each subject's signal subspace."""

"""A result's plain records: how they are made, saved, loaded and used to denoise runs."""

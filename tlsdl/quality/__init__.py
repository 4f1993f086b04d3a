"""What needs attention in a result, and what its networks are."""

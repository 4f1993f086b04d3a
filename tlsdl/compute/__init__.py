"""Workers, the store of large arrays, the machine's limits, and shared array operations."""

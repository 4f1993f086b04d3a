"""Brain states: patterns of connectivity between which the networks switch. docs/brain-states.md has the method."""

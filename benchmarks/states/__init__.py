"""How well, how honestly and how fast `stats.dynamics` finds brain states."""

"""How good each person's own maps are, on real scans."""

"""Structural and chemical features of a candidate hyperedge, in groups."""

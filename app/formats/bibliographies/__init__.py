"""Bibliographies: each record is a hyperedge of its authors, dated by its year."""

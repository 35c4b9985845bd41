"""Hypergraph data structures and learning methods. This package has no dependency on HTTP, files or databases."""

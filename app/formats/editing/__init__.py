"""Derives new hypergraphs from stored ones."""

"""Reads and writes SBML."""

"""Prevents a top-level `tests` package, which some dependencies install, from shadowing this directory."""

"""Baselines from the two papers, each implemented from its published description."""

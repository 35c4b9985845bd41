"""Formulas, equations, compound identity, molecular structure and thermodynamics."""

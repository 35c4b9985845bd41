"""Readers for the auxiliary inputs of a fill: media, growth results and weights."""

"""Reproductions of both papers' experiments with hyperfill's evaluator."""

"""The targets `pairs` and `future`: prediction of co-occurrence."""

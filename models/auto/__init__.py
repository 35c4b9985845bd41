"""The default model: a small network over the features of each member of a candidate."""

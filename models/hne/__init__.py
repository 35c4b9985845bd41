"""HNE: DeepWalk embeddings and a random forest."""

"""The hypergraph builder and import report that all readers share."""

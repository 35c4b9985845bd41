"""Core data types that all other packages depend on."""

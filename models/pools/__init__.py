"""Pool matching, references, and the ranking of pool candidates."""

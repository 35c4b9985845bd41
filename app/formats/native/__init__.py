"""The native JSON format."""

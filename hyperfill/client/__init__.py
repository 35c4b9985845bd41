"""The Python client of the HTTP API. `hyperfill` re-exports its public names."""

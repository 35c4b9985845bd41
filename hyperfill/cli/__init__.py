"""The `hyperfill` command."""

from hyperfill.cli.application import main

__all__ = ["main"]

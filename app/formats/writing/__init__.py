"""Exports: writer dispatch, data loss warnings, and helpers that the writers share."""

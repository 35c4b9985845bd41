"""Decode an upload's bytes to text or a parsed document, enforcing the read limits."""

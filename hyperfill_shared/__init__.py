"""Code that the service and its client share. These modules use only the standard library."""

"""The two process layouts of the service, and the HTTP server that both use."""

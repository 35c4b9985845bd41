"""Database access. The database is the only state shared between the service's processes."""

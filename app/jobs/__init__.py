"""Background training and gap-filling jobs."""

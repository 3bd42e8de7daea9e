"""Health checks, metrics and backups."""

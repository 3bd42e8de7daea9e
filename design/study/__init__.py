"""The schema of a study file: its keys, their validation and their defaults."""

"""Models of learning about an Other."""

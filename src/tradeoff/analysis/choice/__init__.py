"""Utility models of choices between a low and a high option."""

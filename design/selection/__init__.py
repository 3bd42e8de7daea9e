"""Rules that select the next offer."""

"""Drift-diffusion fits of choices for oneself and for others, and of reward/cost choices."""

"""Fits of the guesses about an Other: the preference learner and the alternative models."""

"""Bonus files, in batches, so that no participant is paid twice."""

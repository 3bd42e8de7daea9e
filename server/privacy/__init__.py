"""Withdrawal and erasure."""

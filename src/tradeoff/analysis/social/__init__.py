"""Analyses of learning about an Other, and of attitude alignment."""

"""The `tradeoff` command."""

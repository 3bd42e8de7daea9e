"""Scripts that measure the figures in docs/performance.md and docs/validation.md."""

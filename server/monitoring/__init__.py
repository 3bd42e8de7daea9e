"""Study progress, latency and participant quality flags."""

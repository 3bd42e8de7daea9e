"""The worker processes, which run queued fits, fit finished sessions and refresh priors."""

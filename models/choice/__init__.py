"""Offers, utilities, the response rule and default priors."""

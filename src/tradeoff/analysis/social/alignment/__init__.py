"""Joint fits of decisions and guesses: false consensus and influence."""

"""Study schemas, offer selection rules, and the session state machine."""

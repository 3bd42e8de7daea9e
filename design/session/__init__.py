"""A session as a pure state machine, with its views, estimates and serialization."""

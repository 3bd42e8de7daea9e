"""Authentication, authorization and the audit log of the admin routes."""

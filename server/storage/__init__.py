"""Database tables, connections and the migration at startup."""

"""The database: its tables, connections and copies."""

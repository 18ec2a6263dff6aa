"""Users' tables: reading them, turning them into a store, and writing results."""

"""Study persistence: one contract, implemented by SQLite and Neo4j."""

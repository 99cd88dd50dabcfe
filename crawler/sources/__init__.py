"""Sources: the contract, the platforms, configured APIs and in-memory networks."""

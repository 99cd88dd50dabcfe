"""A uniform sample of accounts from a frame, with a subsample of their lists."""

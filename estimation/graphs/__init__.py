"""In-memory networks, random graph generators and edge keys."""

"""The labelling page: a loopback server and its static files."""

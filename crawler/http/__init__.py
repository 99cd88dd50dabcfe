"""Platform-independent HTTP: client, rate limiter, retries, authentication and a local server."""

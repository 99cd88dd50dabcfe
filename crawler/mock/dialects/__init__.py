"""The response formats that the mock API can serve, one module per platform."""

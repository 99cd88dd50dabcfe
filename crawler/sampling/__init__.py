"""Crawling: the runner, the samplers that select what to fetch, and the state that they share."""

"""Training classifiers on a study's labels, and importing external scores."""

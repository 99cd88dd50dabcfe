"""Label sampling, inclusion probabilities and agreement between labellers."""

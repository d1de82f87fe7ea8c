"""Learning the weights of the signs of malicious mail."""

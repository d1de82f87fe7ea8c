"""Training the model of URLs."""

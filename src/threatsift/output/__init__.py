"""Output formats. Text from an input stays text in each of them."""

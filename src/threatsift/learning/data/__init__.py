"""Reading labelled data, and splitting it."""

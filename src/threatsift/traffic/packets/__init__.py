"""Finding the frames in a capture, and decoding them into packets."""

"""The jobs that time the program itself: its start, a long watch, the console and each interface."""

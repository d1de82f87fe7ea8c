"""The reasoning about backports that needs no git. `engine/history` feeds it."""

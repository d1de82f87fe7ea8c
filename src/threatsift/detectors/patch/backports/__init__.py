"""The reasoning about advisories and backports that needs no git. `engine/history` feeds it."""

"""How `patch` is trained and measured."""

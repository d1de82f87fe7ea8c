"""How `c2` is trained and measured."""

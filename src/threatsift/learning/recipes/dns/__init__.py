"""How `dns` is trained and measured."""

"""How `page` is trained and measured."""

"""How `ddos` is trained and measured."""

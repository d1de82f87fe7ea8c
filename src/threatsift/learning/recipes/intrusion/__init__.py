"""How `intrusion` is trained and measured."""

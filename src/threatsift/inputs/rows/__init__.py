"""Tables without addresses, as the row models read them."""

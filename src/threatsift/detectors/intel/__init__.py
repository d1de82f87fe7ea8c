"""`intel`: what others know. It matches the user's lists of indicators, and passes on what other sensors reported.

1. `matching` looks each batch up in the lists with `lookups`, and gives a row for each contact with an indicator.
2. `contacts` says what each kind of contact is worth.
3. `listed` adds them up by host and indicator, as `sensors` adds up alerts by host and signature.
4. `volumes` finds the bytes that went to a listed name.

`pages`, `urls` and `mail` judge each item at once. `describing` has the words that all their findings share.
"""

"""`dns`: tunnels, generated names, and look-alikes of the user's own domains.

1. `lookups` keeps what each host asked about each rare domain.
2. `tunnels` weighs the data in the names and answers under one domain.
3. `bursts` weighs a host's failed and generated-looking domains, which `spelling` scores.
4. `lookalikes` keeps and reports the lookups of names that pass for one given with `--own-domain`.
5. `detector` reports all three, and `describing` puts the first two into words.
"""

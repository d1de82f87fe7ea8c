"""`dns`: tunnels and generated names.

1. `lookups` keeps what each host asked about each rare domain.
2. `tunnels` weighs the data in the names and answers under one domain.
3. `bursts` weighs a host's failed and generated-looking domains, which `spelling` scores.
4. `detector` reports both, and `describing` puts them into words.
"""

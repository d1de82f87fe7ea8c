"""The rule that would stop a flood, and what it would cost.

1. `samples` keeps a sample of the attack, and one of what the victim received before it, as `sample_rows`.
2. `matches` fits the narrowest matches to the first, and measures them on both.
3. `flowspec` and `nftables` spell them, and `details` adds all this to a finding.

`bpf` writes the capture filter that shows an attack.
"""

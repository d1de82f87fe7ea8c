"""From advisories to records: `named_fixes`, else `candidates`, then `introducers` and `status`. `run` joins them."""

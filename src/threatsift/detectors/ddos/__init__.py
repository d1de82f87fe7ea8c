"""`ddos-window`: floods of packets, of requests and of lookups, each with a rule that would stop it.

- `packets` judges what each address receives in a second and did not ask for.
- `sampled` does the same for sampled traffic, over as many seconds as it takes to collect enough samples.
- `application` finds the floods that complete their connections or get answers.
- `mitigation` makes the filters and the rules.

`calm` spares them most of a large log, `exporters` what an edge router has seen already, and `outward` gives a flood
from inside to its senders.
"""

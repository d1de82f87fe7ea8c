"""`ddos-window`: floods, judged by what each address receives in a second.

A flood is traffic that its receiver did not ask for, so the rate of such traffic is what counts:

1. `solicitation` matches each slice with the rest of its conversation, and names its vector.
2. `judging` weighs the unsolicited slices per second and address, then per prefix.
3. `incidents` joins flooded seconds into one incident per victim and attack.
4. `explaining` and `bpf` put an incident into words and into a filter, and `mitigation` into a rule.
"""

"""Floods of packets. A flood is traffic that its receiver did not ask for, so the rate of such traffic is what counts.

1. `unsolicited` matches each slice with the rest of its conversation, and names its vector.
2. `judging` weighs the unsolicited slices by the `rules`, per second and address, and then per prefix.
3. `incidents` joins flooded seconds into one incident per victim and attack.
4. `explaining` puts an incident into words.

`detector` runs these steps. Before them, `doubtful` passes over calm batches and `source_sampling` thins very large
floods. `refusals`, `history`, `remembered` and `thresholds` say what is usual or allowed. `storing` saves incidents.
"""

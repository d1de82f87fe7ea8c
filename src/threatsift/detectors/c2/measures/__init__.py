"""From the kept evidence to a row of measures for each channel. `features` runs these steps.

1. `channels` groups the connections by host and name, or by address where no name is known, and adds `name_facts`.
2. `shapes`, `rhythm` and `rotation` measure each channel's sizes and timing, and `events` adds its requests.
3. `hosts` compares it with its host's other channels, and `crowd` with those of the other hosts.
"""

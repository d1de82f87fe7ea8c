"""From the kept evidence to a row of measures for each channel. `features` runs these steps.

1. `channels` groups the connections by host and name, or by address where no name is known.
2. `shapes` and `rhythm` measure each channel's sizes and timing, and `events` adds its requests and handshakes.
3. `crowd` compares it with the channels of the other hosts.
"""

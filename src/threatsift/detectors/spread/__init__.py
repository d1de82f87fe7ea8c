"""`spread`: lateral movement, credential theft and the encryption of shares.

1. `signs` lists what a host can be seen to do to another. `acts` finds those signs in events, and `contacts` in flows.
2. `encryption` follows what happens to the files on a share, and adds signs of its own.
3. `rules` keeps the signs that are numerous enough, and `excuses` marks those that are an administrator's routine.
   `history` asks the memory which paths are usual.
4. `describing` makes one finding for each host and verdict, and `detector` keeps the tables and reports.
"""

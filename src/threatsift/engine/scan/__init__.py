"""Judging recorded inputs: which of them share a timeline, and where the work is done.

1. `rotation` reads from the files' names which of them may be pieces of one log.
2. `judging` opens each source. It judges one that stands alone at once, and sets the others aside.
3. `grouping` sorts those into timelines, and `judging` feeds each timeline to one driver.
4. `folder_reports` and `empty_files` add what there is to say about the files that gave nothing to judge.

Steps 2 and 3 may run on `workers`. A timeline is never divided among them, so they cannot change a verdict.
`judging` draws on `archives` for the timelines inside one, on `interleaving` for captures that overlap, on `messages`
to judge mail in groups, and on `remembering` for `--state`.
"""

"""`probe`: scans, and password guessing.

1. `contacts` notes who tried which address and port, and `logins` what looks like an attempt to log in.
2. `scans` and `guessing` apply the model's `limits` to those tables, and `background` sums up what outsiders tried.
3. `describing` puts the results into words, and `detector` keeps the tables and reports.
"""

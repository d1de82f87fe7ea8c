"""Judging uploads in worker processes, which have their models loaded and can crash without harm.

1. `uploads` writes a request's body to a private file, and makes a `Job` of it.
2. `pool` hands the jobs to workers, and starts another worker when one is held up.
3. `worker` is the other end: it has `judging` run `scan` on the jobs that it is sent.
"""

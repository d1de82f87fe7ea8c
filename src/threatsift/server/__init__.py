"""`threatsift serve`: the console and the API, as a thin layer over `cases`, `hunt`, `mark` and `scan`.

1. `running` listens, and `guard` checks each request's host, origin, token and size, by the rules in `access`.
2. `case_cache` keeps the ranked cases ready, and `marking` records decisions so that they can be undone.
3. `scanning` has uploads judged by worker processes that stay warm.
4. `api` answers programs, and `pages` people. `app` puts all of these together as a `site`.

`serving` is the way in. `queue`, `hunting` and `sensors` compute what the API and the pages both show.
"""

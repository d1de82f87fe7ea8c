"""`intrusion`: attack flows, judged one row at a time by `_shared.rows`."""

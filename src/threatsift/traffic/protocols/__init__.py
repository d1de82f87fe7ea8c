"""What payloads say: the protocol that a flow speaks, and its events.

`reassembly` gathers messages from packets. `dns`, `web.http` and `secure.tls` each write a line of text for a message,
and Polars reads the lines as a table. `decoder` joins the two steps. `web.downloads` hashes the programs and archives
among the responses, and `windows` reads the protocols of Windows networks.
"""

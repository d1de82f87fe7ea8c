"""The protocol that a flow was seen to speak, whatever its port: the codes of the flow schema's `service`."""

# UNKNOWN is a payload that was looked at and not recognised; OTHER is a recognised protocol with no code here.
# The column is null where nobody looked, or there was no payload to look at.
UNKNOWN, OTHER, HTTP, TLS, DNS, SSH, SMTP, FTP, IRC, QUIC = range(1, 11)
# Only packets have these: no payload to go by, and two openings that several protocols share ("220" and "USER").
UNSEEN, GREETING, LOGIN = 0, 11, 12

NAMES = {HTTP: "HTTP", TLS: "TLS", DNS: "DNS", SSH: "SSH", SMTP: "SMTP", FTP: "FTP", IRC: "IRC", QUIC: "QUIC"}


def combine_directions(forward: int, backward: int) -> int:
    """Return a flow's code, from those of the first payload in each direction."""
    both = (forward, backward)
    named = [code for code in both if code in NAMES]
    if named:
        return named[0]
    if GREETING in both and LOGIN in both:
        return FTP
    return OTHER if max(both) > UNKNOWN else max(both)

"""The protocol that a flow was seen to speak, whatever its port: the codes of the flow schema's `service`."""

# UNKNOWN is a payload that was looked at and not recognised; OTHER is a recognised protocol with no code here.
# The column is null where nobody looked, or there was no payload to look at.
UNKNOWN, OTHER, HTTP, TLS, DNS, SSH, SMTP, FTP, IRC, QUIC = range(1, 11)

NAMES = {HTTP: "HTTP", TLS: "TLS", DNS: "DNS", SSH: "SSH", SMTP: "SMTP", FTP: "FTP", IRC: "IRC", QUIC: "QUIC"}

"""What encrypted connections say in the clear: TLS handshakes, over TCP or in QUIC."""

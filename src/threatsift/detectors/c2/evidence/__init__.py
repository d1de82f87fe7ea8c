"""What `c2` keeps: `tables` declares it, and the others take it from flows, lookups, requests and handshakes."""

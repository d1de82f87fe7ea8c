"""Floods that complete their connections or get answers: HTTP request floods, slow requests and random subdomains."""

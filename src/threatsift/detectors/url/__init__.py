"""Phishing URLs, judged by their text without contacting anyone. The model is in `models/urls`."""

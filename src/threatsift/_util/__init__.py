"""Small foundations that know nothing of threats."""

"""What is known about host names and URLs without a model: suffixes, popular sites, brands and wrapped links."""

from pathlib import Path

LISTS = Path(__file__).parent / "lists"

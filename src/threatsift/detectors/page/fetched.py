"""What fetching a page showed besides the page: its certificate, and the redirects that led to it."""

from collections.abc import Iterator
from typing import Any

from threatsift.records.batches import Page


def fetch_rules(page: Page) -> Iterator[tuple[float, str]]:
    """What each sign adds to the logit, and its reason."""
    if page.certificate_problem:
        yield 1.0, f"its certificate is not valid: {page.certificate_problem}"


def fetch_details(page: Page) -> dict[str, Any]:
    seen = {"redirects": list(page.redirects), "certificate_problem": page.certificate_problem}
    return {name: value for name, value in seen.items() if value}

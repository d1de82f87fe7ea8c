"""A web page as the readers hand it to the detectors."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Page:
    """A web page. `subject` is a path, a URL or a row."""

    subject: str
    html: str
    url: str | None = None
    status: int | None = None
    # Of a fetched page: the URLs that redirected to it, in order, and what is wrong with its certificate.
    redirects: tuple[str, ...] = ()
    certificate_problem: str | None = None

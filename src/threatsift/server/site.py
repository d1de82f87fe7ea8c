"""The parts of a running server, as its pages and endpoints are given them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from threatsift.records.settings import Settings
from threatsift.server.access import Access
from threatsift.server.case_cache import CaseCache
from threatsift.server.marking import Marker
from threatsift.server.scanning.pool import Pool
from threatsift.server.scanning.uploads import Uploads


@dataclass(frozen=True)
class Site:
    """One `--state` folder, and all that serves it."""

    folder: Path
    settings: Settings
    access: Access
    case_cache: CaseCache
    marker: Marker
    pool: Pool
    uploads: Uploads
    most_upload_bytes: int


async def _get_site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


CurrentSite = Annotated[Site, Depends(_get_site)]

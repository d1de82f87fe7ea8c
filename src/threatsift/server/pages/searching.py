"""The search box. One address, network, name or id leads to its page, and anything else is a list of indicators."""

import ipaddress
import re
from contextlib import suppress
from urllib.parse import parse_qs

import polars as pl
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from threatsift.errors import UsageError
from threatsift.memory.history.catalog import read_history
from threatsift.memory.history.parts import explain_damage
from threatsift.memory.machines import read_machines
from threatsift.names.defanging import refang
from threatsift.records.observables import of_url
from threatsift.server.hunting import hunt_indicators
from threatsift.server.pages.links import write_path
from threatsift.server.pages.rendering import render_page
from threatsift.server.site import CurrentSite, Site
from threatsift.traffic.addresses import make_address

_MOST_MATCHES, _LONGEST_WORD = 500, 2000
router = APIRouter()


@router.get("/search")
def search_by_link(site: CurrentSite, q: str = "") -> Response:
    """Search for the text in the query, so that other tools can link to the console."""
    return _search(site, q)


@router.post("/search")
async def search_by_form(site: CurrentSite, request: Request) -> Response:
    """Search for the text of the box, which may be too long for a query."""
    fields = parse_qs((await request.body()).decode(errors="replace"))
    return await run_in_threadpool(_search, site, fields.get("q", [""])[0])


def _search(site: Site, text: str) -> Response:
    path = _find_page(site, refang(text).lower()) if len(text) < _LONGEST_WORD else None
    if path:
        return RedirectResponse(path, 303)
    try:
        answer = hunt_indicators(site, text.encode(errors="replace"), None, None, _MOST_MATCHES)
    except UsageError as error:
        return render_page("search.html", status=400, pasted=text, answer=None, problem=str(error))
    return render_page("search.html", pasted=text, answer=answer, problem=None)


def _find_page(site: Site, word: str) -> str | None:
    """Return the path for one address, network, name, URL, id or name of a machine."""
    if not word:
        return "/"
    case_list = site.case_cache.get_case_list()
    for case in (*case_list.cases, *case_list.benign):
        if word in (case.id, *case.findings):
            return f"/cases/{case.id}"
        if word == (case.host_name or "").lower():
            return write_path(case.subject)
    with suppress(ValueError):
        ipaddress.ip_network(word, strict=False)
        return write_path(word)
    if re.fullmatch(r"[\w-]+", word):
        with read_history(site.folder) as catalog, explain_damage(catalog):
            rows = read_machines(catalog, pl.col("machine").str.to_lowercase().str.extract(r"^[^.]*", 0) == word)
        if rows.height:
            return write_path(str(make_address(*rows["host_high", "host_low"].row(-1))))
    # Browsers would take "10.1" for an address, and "10.0.0.0/33" for one with a path.
    hosts = (
        []
        if re.search(r"[\s,;@]|^[\d./]*$", word) or not re.search(r"[.:]", word)
        else of_url(word.lstrip("*."), "peer")[1:]
    )
    return write_path(hosts[0].value) if hosts else None

"""The queue, the page of a case, and the lists of marks and inputs."""

import io
from collections import Counter
from datetime import date
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query, Request, Response

from threatsift.memory.history.catalog import Catalog
from threatsift.memory.store.marks import MarkTable
from threatsift.output.evidence import EvidenceCommands
from threatsift.output.report.html import HtmlWriter
from threatsift.output.stored_cases import write_cases
from threatsift.records.cases import Case
from threatsift.records.findings import InputReport
from threatsift.server.case_cache import CaseList, is_loose
from threatsift.server.pages.rendering import render_page
from threatsift.server.queue import GROUPS, Filters, MarkChoice, choose_group, list_kinds
from threatsift.server.sensors import list_sensors
from threatsift.server.site import CurrentSite

PAGE_ROWS = 100
Page = Annotated[int, Query(ge=1, le=1_000_000)]
router = APIRouter()


@router.get("/")
def show_queue(
    site: CurrentSite,
    request: Request,
    kind: str = "",
    day: date | Literal[""] = "",
    mark: MarkChoice | Literal[""] = "",
    page: Page = 1,
) -> Response:
    """Show the cases that pass the filters. A form sends an empty text for a filter that is not set."""
    case_list, filters = site.case_cache.get_case_list(), Filters(kind or None, day or None, mark or None)
    passed = filters.select(case_list)
    page = min(page, max(len(passed) - 1, 0) // PAGE_ROWS + 1)
    groups: dict[str, list[Case]] = {}
    for case in passed[(page - 1) * PAGE_ROWS : page * PAGE_ROWS]:
        groups.setdefault(choose_group(case), []).append(case)
    return render_page(
        "queue.html",
        site=site,
        groups=groups,
        titles=GROUPS,
        counts=Counter(map(choose_group, passed)),
        filters=filters,
        kinds=sorted({kind for case in (*case_list.cases, *case_list.benign) for kind in list_kinds(case)}),
        benign_count=len(case_list.benign),
        sensors=list_sensors(Catalog.load(site.folder).inputs),
        paging=_describe_paging(request, page, len(passed)),
    )


@router.get("/cases/{id}")
def show_case(site: CurrentSite, id: str) -> Response:
    """Show a case, with the host's alerts that are marked benign below it."""
    case_list = site.case_cache.get_case_list()
    case, queue = _find_case(case_list, id), Filters().select(case_list)
    place = next((at for at, each in enumerate(queue) if each is case), None)
    inputs = Catalog.load(site.folder).inputs
    reports = [InputReport(source=source, format=heard.format, status="ok") for source, heard in inputs.items()]
    silenced = [each for each in case_list.benign if each.subject == case.subject and each is not case]
    return render_page(
        "case.html",
        case=case,
        silenced=[] if is_loose(case) else [finding for each in silenced for finding in each.timeline],
        place=place,
        queue=queue,
        evidence=EvidenceCommands(reports).list_commands,
    )


@router.get("/cases/{id}/report")
def download_report(site: CurrentSite, id: str) -> Response:
    """Send a case as the self-contained report, to attach to a ticket."""
    case, page = _find_case(site.case_cache.get_case_list(), id), io.StringIO()
    alerts = [finding for finding in case.timeline if finding.alert]
    write_cases([] if is_loose(case) else [case], alerts, HtmlWriter(page), in_full=True)
    headers = {"Content-Disposition": f'attachment; filename="case-{case.id}.html"'}
    return Response(page.getvalue(), media_type="text/html", headers=headers)


@router.get("/marks")
def show_marks(site: CurrentSite, request: Request, page: Page = 1) -> Response:
    """Show the decisions, the latest first."""
    marks = MarkTable(site.case_cache.store).list_all()
    shown, paging = marks[(page - 1) * PAGE_ROWS : page * PAGE_ROWS], _describe_paging(request, page, len(marks))
    return render_page("marks.html", site=site, marks=shown, case_list=site.case_cache.get_case_list(), paging=paging)


@router.get("/inputs")
def show_inputs(site: CurrentSite) -> Response:
    """Show when each input was last heard from, and how much is remembered."""
    catalog = Catalog.load(site.folder)
    days = {part.day for part in catalog.parts}
    return render_page("inputs.html", site=site, sensors=list_sensors(catalog.inputs), days=days, catalog=catalog)


def _find_case(case_list: CaseList, id: str) -> Case:
    case = case_list.find_case(id)
    if not case:
        raise HTTPException(404, "There is no case with that id. It may have expired, or be on the allow-list.")
    return case


def _describe_paging(request: Request, page: int, total: int) -> dict[str, object]:
    def write_query(number: int) -> str:
        return f"?{request.url.include_query_params(page=number).query}"

    return {
        "first": (page - 1) * PAGE_ROWS + 1,
        "last": min(page * PAGE_ROWS, total),
        "total": total,
        "earlier": write_query(page - 1) if page > 1 else None,
        "later": write_query(page + 1) if page * PAGE_ROWS < total else None,
    }

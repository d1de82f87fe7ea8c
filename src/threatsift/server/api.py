"""The endpoints for programs. Each docstring here is also the endpoint's text in the OpenAPI description."""

from datetime import date
from typing import Annotated, Any, get_args

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from threatsift.detectors.registry import load_specs
from threatsift.memory.history.catalog import Catalog
from threatsift.memory.store.marks import MarkTable
from threatsift.output.wording.mark_text import describe_mark
from threatsift.records.findings import FindingKind
from threatsift.server import schemas
from threatsift.server.case_cache import is_loose, join_cases
from threatsift.server.hunting import Answer, hunt_contacts, hunt_indicators
from threatsift.server.queue import Filters, MarkChoice
from threatsift.server.sensors import list_sensors
from threatsift.server.site import CurrentSite
from threatsift.triage.recall import Recall

Limit = Annotated[int, Query(ge=1, le=100_000, description="The most that are listed.")]
When = Annotated[str | None, Query(description="A date, a time, or a span back from now such as 7d.")]
router = APIRouter(prefix="/api", responses={"4XX": {"model": schemas.Refusal, "description": "Refused"}})


def _describe_body(media_type: str, description: str) -> dict[str, Any]:
    content = {media_type: {"schema": {"type": "string", "contentMediaType": media_type}}}
    return {"requestBody": {"required": True, "description": description, "content": content}}


@router.get("/cases")
def list_cases(
    site: CurrentSite,
    kind: Annotated[str | None, Query(description="Only cases with an alert of this kind.")] = None,
    day: Annotated[date | None, Query(description="Only cases that were active on this day, in UTC.")] = None,
    mark: Annotated[MarkChoice | None, Query(description="Without it, all but the benign are listed.")] = None,
    limit: Limit = 1000,
    offset: Annotated[int, Query(ge=0)] = 0,
) -> schemas.CaseList:
    """List the cases in the order of the queue: the new, those under investigation, the malicious and the old."""
    kinds = sorted({*get_args(FindingKind), *load_specs()})
    if kind and kind not in kinds:
        raise HTTPException(400, f"kind: choose from {', '.join(kinds)}")
    passed = Filters(kind, day, mark).select(site.case_cache.get_case_list())
    page = passed[offset : offset + limit]
    cases = [case for case in page if not is_loose(case)]
    # A host's benign alerts make a case under the same id, and a mark on that id is meant for the open one.
    Recall(site.case_cache.store).note_shown(reversed(cases))
    findings = [case.timeline[0].to_record() for case in page if is_loose(case)]
    return schemas.CaseList(total=len(passed), cases=[case.to_record() for case in cases], findings=findings)


@router.get("/cases/{id}")
def get_case(site: CurrentSite, id: str) -> schemas.CaseDetails:
    """Return a case with the reasons and details of its findings."""
    case = site.case_cache.get_case_list().find_case(id)
    if not case:
        raise HTTPException(404, "there is no case with that id")
    Recall(site.case_cache.store).note_shown([case])
    return schemas.CaseDetails(case=case.to_record(), findings=[finding.to_record() for finding in case.timeline])


@router.get("/hunt")
def search_contacts(
    site: CurrentSite,
    host: Annotated[list[str], Query(default_factory=list, description="An address or network of yours.")],
    peer: Annotated[list[str], Query(default_factory=list, description="A name, an address or a network.")],
    since: When = None,
    until: When = None,
    limit: Limit = 1000,
) -> schemas.HuntAnswer:
    """List what a host did, or who talked to a peer."""
    return _describe_hunt(hunt_contacts(site, host, peer, since, until, limit))


@router.post("/hunt", openapi_extra=_describe_body("text/plain", "A list of indicators, as `--intel` reads it."))
async def search_indicators(
    site: CurrentSite, request: Request, since: When = None, until: When = None, limit: Limit = 1000
) -> schemas.HuntAnswer:
    """Look for a list of indicators in the remembered traffic."""
    return _describe_hunt(await run_in_threadpool(hunt_indicators, site, await request.body(), since, until, limit))


def _describe_hunt(answer: Answer[Any]) -> schemas.HuntAnswer:
    records = [each.to_record() for each in answer.records]
    return schemas.HuntAnswer(records=records, is_cut=answer.is_cut, scope=answer.scope, notes=answer.notes)


@router.get("/marks")
def list_marks(site: CurrentSite) -> schemas.MarkList:
    """List all marks, the latest first."""
    return schemas.MarkList(marks=[mark.to_record() for mark in MarkTable(site.case_cache.store).list_all()])


@router.post("/marks")
def add_marks(site: CurrentSite, body: schemas.MarkRequest) -> schemas.MarkAnswer:
    """Record a decision on all of these ids or, if one is unknown, on none.

    A case's id stands for the alerts that it held when it was last listed.
    """
    marks, undo_id = site.marker.decide(body.ids, body.decision, body.note or None, body.until or None, body.all_hosts)
    surprising = (each for each in marks if each.has_expired or (each.decision == "benign" and not each.silences))
    records = [mark.to_record() for mark in marks]
    return schemas.MarkAnswer(marks=records, undo=undo_id, notes=list(map(describe_mark, surprising)))


@router.post("/marks/undo/{id}")
def undo_marks(site: CurrentSite, id: str) -> schemas.MarkList:
    """Undo one of the server's latest 200 decisions, and return the marks that it had replaced."""
    return schemas.MarkList(marks=[mark.to_record() for mark in site.marker.undo(id)])


@router.get("/inputs")
def list_inputs(site: CurrentSite) -> list[schemas.InputStatus]:
    """Say when each input was last heard from."""
    sensors = list_sensors(Catalog.load(site.folder).inputs)
    return [schemas.InputStatus.model_validate(sensor, from_attributes=True) for sensor in sensors]


@router.post(
    "/scan",
    openapi_extra=_describe_body("application/octet-stream", "The bytes of one input, or a URL as text."),
    responses={422: {"model": schemas.ScanAnswer, "description": "None of it could be read"}},
)
async def scan_upload(
    site: CurrentSite,
    request: Request,
    response: Response,
    name: Annotated[str | None, Query(description="What to call it. It is a label, and no file is opened.")] = None,
    include_all: Annotated[bool, Query(alias="all", description="Also list what is no alert.")] = False,
    remember: Annotated[bool, Query(description="Store its traffic and alerts in the memory.")] = False,
) -> schemas.ScanAnswer:
    """Judge a message, a URL, a page, a log, a capture or an archive of them. No URL is ever fetched."""
    async with site.uploads.receive(request, name, include_all, remember) as job:
        result = await site.pool.submit(job).result
    # A caller that looks only at the HTTP status and the findings must not take an unread input for a clean one.
    if result.status == "error" and not result.alert_count:
        response.status_code = 422
    return schemas.ScanAnswer(
        verdict=result.verdict,
        status=result.status,
        alerts=result.alert_count,
        findings=[finding.to_record() for finding in result.findings],
        cases=[case.to_record() for case in join_cases(result.findings) if not is_loose(case)],
        inputs=[report.to_record() for report in result.reports],
    )

"""The page on which a file or a URL is dropped to have it judged."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from threatsift.output.evidence import EvidenceCommands
from threatsift.server.case_cache import join_cases
from threatsift.server.pages.rendering import fill_template, render_page
from threatsift.server.scanning.jobs import Job, Result
from threatsift.server.site import CurrentSite

_PROGRESS_EVERY_S, _MOST_SHOWN = 0.25, 50
router = APIRouter()


@router.get("/scan")
def show_drop_zone(site: CurrentSite) -> Response:
    """Show the place to drop a file."""
    return render_page("scan.html", site=site)


@router.post("/scan")
async def judge_with_progress(site: CurrentSite, request: Request, name: str = "", remember: bool = False) -> Response:
    """Judge the body. The answer is lines of JSON: some with the `progress`, and the last with the result's `html`."""
    cleanup = AsyncExitStack()
    job = await cleanup.enter_async_context(site.uploads.receive(request, name, False, remember))
    ticket = site.pool.submit(job)

    async def write_lines() -> AsyncIterator[str]:
        async with cleanup:
            # Leaving the page ends the scan.
            cleanup.callback(ticket.result.cancel)
            while not (await asyncio.wait([ticket.result], timeout=_PROGRESS_EVERY_S))[0]:
                yield json.dumps({"progress": ticket.progress}) + "\n"
        yield json.dumps({"html": await run_in_threadpool(_describe_result, job, ticket.result.result())}) + "\n"

    return StreamingResponse(write_lines(), media_type="application/x-ndjson", headers={"X-Accel-Buffering": "no"})


def _describe_result(job: Job, result: Result) -> str:
    cases = join_cases(result.findings)
    return fill_template(
        "scan_result.html",
        job=job,
        result=result,
        cases=cases[:_MOST_SHOWN],
        more_cases=len(cases) - _MOST_SHOWN,
        evidence=EvidenceCommands(result.reports).list_commands,
    )

"""The web application: its routes, its guard, its answers to errors, and the start and end of its parts."""

import os
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from threading import Thread

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from threatsift._util.version import __version__
from threatsift.engine.decisions import open_store
from threatsift.engine.scan.run import Scan
from threatsift.errors import StateError, ThreatsiftError
from threatsift.records.settings import Settings
from threatsift.server import api
from threatsift.server.access import Access
from threatsift.server.case_cache import CaseCache
from threatsift.server.guard import Guard
from threatsift.server.marking import Marker
from threatsift.server.pages import cases, dropping, profiles, searching, signing_in
from threatsift.server.pages.rendering import render_page
from threatsift.server.scanning.pool import Pool
from threatsift.server.scanning.uploads import Uploads
from threatsift.server.site import Site

_STATIC_FOLDERS = [("threatsift.server", "static"), ("threatsift.output.report", "styles")]


def create_app(
    settings: Settings, access: Access, most_upload_bytes: int, workers: int | None, say: Callable[[str], None]
) -> FastAPI:
    """Create the application for the folder `settings.state`, which is made if it is missing."""
    Scan(settings)  # makes the folder, and refuses wrong settings now and not with each upload
    store = open_store(settings.state)
    case_cache = CaseCache(store, settings.allow)

    @asynccontextmanager
    async def run_parts(app: FastAPI) -> AsyncIterator[None]:
        Thread(target=case_cache.keep_fresh, args=(say,), daemon=True).start()
        try:
            with tempfile.TemporaryDirectory(prefix="threatsift-") as folder:
                async with Pool(settings, workers or min(max(os.cpu_count() or 1, 2), 4), say) as pool:
                    uploads = Uploads(Path(folder), most_upload_bytes)
                    state = Path(str(settings.state))
                    app.state.site = Site(
                        state, settings, access, case_cache, Marker(store), pool, uploads, most_upload_bytes
                    )
                    yield
        finally:
            case_cache.close()

    # FastAPI's own pages of documentation would load their scripts from elsewhere, and its telemetry would send paths.
    app = FastAPI(
        title="threatsift",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        lifespan=run_parts,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    # This only describes the token. The guard has checked it by then.
    app.include_router(api.router, dependencies=[Depends(HTTPBearer(auto_error=False))])
    for pages in (cases, profiles, searching, dropping, signing_in):
        app.include_router(pages.router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=list(_STATIC_FOLDERS)))
    for error in (HTTPException, RequestValidationError, ThreatsiftError, ClientDisconnect):
        app.add_exception_handler(error, _explain_error)
    app.add_middleware(Guard, access=access, most_upload_bytes=most_upload_bytes)
    return app


async def _explain_error(request: Request, error: Exception) -> Response:
    """Answer with one sentence: as JSON to a program, and as a page to a person."""
    status, detail, headers = 503 if isinstance(error, StateError) else 400, str(error), None
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        detail = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()[:3])
    if request.scope["path"].startswith(("/api/", "/static/")) or "text/html" not in request.headers.get("accept", ""):
        return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status, headers)
    return render_page("error.html", status=status, detail=detail, is_missing=status == 404)

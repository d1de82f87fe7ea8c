"""The checks that every request passes before it is read, and the headers that every answer gets."""

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from threatsift._util.phrases import format_size
from threatsift.server.access import Access
from threatsift.server.pages.rendering import render_page

SIGN_IN_PATH = "/sign-in"
_UPLOAD_PATHS, _LIST_PATHS = ("/api/scan", "/scan"), ("/api/hunt", "/search")
_MOST_LIST_BYTES, _MOST_FORM_BYTES, _MOST_SIGN_IN_BYTES = 16_000_000, 1_000_000, 4000
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    # With no-referrer, a browser would send the origin of the console's own forms as "null".
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-DNS-Prefetch-Control": "off",
}


class Guard:
    """Refuses a request under a foreign name, from a foreign page, without the token or with too large a body."""

    def __init__(self, app: ASGIApp, access: Access, most_upload_bytes: int) -> None:
        self._app, self._access = app, access
        self._limits = dict.fromkeys(_UPLOAD_PATHS, most_upload_bytes) | dict.fromkeys(_LIST_PATHS, _MOST_LIST_BYTES)
        self._limits[SIGN_IN_PATH] = _MOST_SIGN_IN_BYTES

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if _is_static(scope["path"]) else "no-store"
            await send(message)

        most_bytes = self._limits.get(scope["path"], _MOST_FORM_BYTES)
        answer = self._refuse(Request(scope), most_bytes) or self._app
        await answer(scope, _limit_body(receive, most_bytes), send_with_headers)

    def _refuse(self, request: Request, most_bytes: int) -> Response | None:
        path, host, origin = request.scope["path"], request.headers.get("host", ""), request.headers.get("origin")
        if not self._access.answers_to(host):
            return _explain(400, "this server does not answer to that name; allow it with --host-name")
        if origin is not None and origin.lower() not in (f"http://{host.lower()}", f"https://{host.lower()}"):
            return _explain(403, "the request comes from a page of another site")
        if not (path == SIGN_IN_PATH or _is_static(path) or self._is_signed_in(request)):
            if path.startswith(("/api/", "/openapi")) or request.method != "GET":
                return _explain(401, "send the token as `Authorization: Bearer TOKEN`")
            return render_page("sign_in.html", status=401)
        length = request.headers.get("content-length", "")
        if length.isdecimal() and int(length) > most_bytes:
            return _explain(413, _describe_limit(most_bytes))
        return None

    def _is_signed_in(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._access.is_token(token.strip())
        # A browser sends its cookie with any site's requests, so a change also has to show where it comes from.
        is_deliberate = request.method in ("GET", "HEAD") or "origin" in request.headers
        return is_deliberate and self._access.is_session(request.cookies.get(name_cookie(request), ""))


def name_cookie(request: Request) -> str:
    """Name the session's cookie after the port, since two servers on one machine share their cookies."""
    return f"threatsift_{request.url.port or 0}"


def _is_static(path: str) -> bool:
    return path.startswith("/static/")


def _explain(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


def _describe_limit(most_bytes: int) -> str:
    return f"the body may have at most {format_size(most_bytes)} here"


def _limit_body(receive: Receive, most_bytes: int) -> Receive:
    """Count the body as it comes, since it need not state its length."""
    count = 0

    async def receive_counted() -> Message:
        nonlocal count
        message = await receive()
        count += len(message.get("body", b""))
        if count > most_bytes:
            raise HTTPException(413, _describe_limit(most_bytes))
        return message

    return receive_counted

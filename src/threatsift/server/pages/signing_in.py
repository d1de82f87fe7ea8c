"""Exchanging the token for a cookie, and giving that up again."""

from fastapi import APIRouter, HTTPException, Request, Response

from threatsift.server.access import SESSION_S
from threatsift.server.guard import SIGN_IN_PATH, name_cookie
from threatsift.server.site import CurrentSite

router = APIRouter()


@router.post(SIGN_IN_PATH)
async def sign_in(site: CurrentSite, request: Request) -> Response:
    """Open a session if the body is the token."""
    if not site.access.is_token((await request.body()).decode(errors="replace").strip()):
        raise HTTPException(401, "That is not this server's token.")
    response, is_secure = Response(status_code=204), request.headers.get("origin", "").startswith("https:")
    # With `lax`, a link from a ticket arrives signed in. No GET changes a decision.
    cookie = site.access.open_session()
    response.set_cookie(name_cookie(request), cookie, SESSION_S, secure=is_secure, httponly=True, samesite="lax")
    return response


@router.post("/sign-out")
async def sign_out(request: Request) -> Response:
    """Have the browser delete its cookie."""
    response = Response(status_code=303, headers={"Location": "/"})
    response.delete_cookie(name_cookie(request))
    return response

"""Taking in a request's body as a job. It lies in a private folder until it has been judged."""

import hashlib
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.exceptions import HTTPException
from starlette.requests import Request

from threatsift.output.safe_text import make_printable
from threatsift.server.scanning.jobs import Job

_MOST_UPLOADS = 500
# All the uploads that wait or are being judged may take this many times the size of the largest.
_ROOM_FACTOR = 4
_MOST_SHARED_BYTES, _LONGEST_NAME = 1_000_000, 200


class Uploads:
    """The bodies that are on disk, within a limit on their number and their size."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._room = folder, _ROOM_FACTOR * most_bytes
        self._sizes: dict[Path, int] = {}

    @asynccontextmanager
    async def receive(
        self, request: Request, name: str | None, include_all: bool, remember: bool
    ) -> AsyncIterator[Job]:
        """Write the body to a file, yield its job, and delete the file. Without a name it is called by its digest."""
        if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            raise HTTPException(
                415, "send the file itself as the body, and no form; with curl, use --data-binary @FILE"
            )
        path, digest = self._folder / secrets.token_hex(8), hashlib.sha256()
        self._sizes[path] = 0
        try:
            try:
                with path.open("wb") as file:
                    async for piece in request.stream():
                        self._sizes[path] += len(piece)
                        if len(self._sizes) > _MOST_UPLOADS or sum(self._sizes.values()) > self._room:
                            raise HTTPException(503, "too many uploads are waiting", {"Retry-After": "5"})
                        digest.update(piece)
                        file.write(piece)
            except OSError as error:
                raise HTTPException(507, f"the upload cannot be kept: {error.strerror}") from None
            size = self._sizes[path]
            can_share = not (name or remember) and size < _MOST_SHARED_BYTES
            yield Job(
                _clean_name(name) or f"upload-{digest.hexdigest()[:12]}",
                str(path),
                size,
                include_all,
                remember,
                can_share,
            )
        finally:
            del self._sizes[path]
            path.unlink(missing_ok=True)


def _clean_name(name: str | None) -> str:
    """Keep the last part of a caller's name for its file. It is only a label, and `-` would mean standard input."""
    return make_printable((name or "").replace("\\", "/").rpartition("/")[2])[-_LONGEST_NAME:].lstrip("-")

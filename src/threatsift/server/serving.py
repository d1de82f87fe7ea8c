"""`threatsift.serve`. It imports the web libraries only when it is called, since they are an extra."""

import logging
import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any

from threatsift._util.listening import parse_listen_address
from threatsift.errors import UsageError
from threatsift.memory.allow_list_path import recall_allow_list
from threatsift.records.settings import Settings

_LOGGER = logging.getLogger("threatsift")


def serve(
    *,
    state: str | os.PathLike[str] | None = None,
    listen: str | int = 8470,
    host_name: str | Sequence[str] = (),
    max_upload: int = 500,
    workers: int | None = None,
    allow: str | os.PathLike[str] | None = None,
    token: str | None = None,
    on_listening: Callable[[str], None] = print,
    say: Callable[[str], None] = _LOGGER.warning,
    stop: Event | None = None,
    **options: Any,
) -> None:
    """Serve the console and the API for the folder `state`, until the process is interrupted or `stop` is set.

    The keywords are the command's options. Without `token` or THREATSIFT_TOKEN, a token is made. `on_listening` is
    given the console's URL, which then ends in that token, and `say` any complaint.
    """
    if not state:
        raise UsageError("give the folder of your scans or of a watch with --state DIR; a new one is made")
    from threatsift.server.access import Access
    from threatsift.server.app import create_app
    from threatsift.server.running import create_server, format_url, open_listener

    options.setdefault("exports", None)
    allow = allow or recall_allow_list(Path(state))
    settings = Settings(state=os.fspath(state), allow=os.fspath(allow) if allow else None, **options)
    token = token or os.environ.get("THREATSIFT_TOKEN", "").strip()
    if not token and _prints_to_journal():
        raise UsageError("set THREATSIFT_TOKEN, since a token that is printed would go into systemd's journal")
    host, port = parse_listen_address(str(listen), "--listen")
    access = Access(
        token or secrets.token_urlsafe(24), host, (host_name,) if isinstance(host_name, str) else (*host_name,)
    )
    with open_listener(host, port) as listener:
        server = create_server(create_app(settings, access, max_upload * 1_000_000, workers, say), say)
        if not access.is_on_loopback:
            say("other machines can connect, and without TLS in front the token travels in the clear")
        # A browser keeps what follows the # to itself, so the token reaches no proxy's log.
        on_listening(format_url(listener) + ("" if token else f"#token={access.token}"))
        if stop:
            Thread(target=lambda: setattr(server, "should_exit", stop.wait()), daemon=True).start()
        # The server raises the signal again once it has stopped, but for a service that is the usual end.
        with suppress(KeyboardInterrupt, SystemExit):
            server.run([listener])


def _prints_to_journal() -> bool:
    with suppress(OSError):
        output = os.fstat(1)
        return os.environ.get("JOURNAL_STREAM") == f"{output.st_dev}:{output.st_ino}"
    return False

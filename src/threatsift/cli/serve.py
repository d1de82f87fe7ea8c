"""`threatsift serve`."""

import os
import secrets
from contextlib import suppress
from typing import Annotated

from typer import Option

from threatsift._util.listening import host_and_port
from threatsift.cli import console, options
from threatsift.errors import UsageError
from threatsift.records.settings import Settings


def serve(
    state: Annotated[str | None, Option(metavar="DIR", help="The folder of your scans or of a watch.")] = None,
    listen: Annotated[str, Option(metavar="[HOST:]PORT", help="Where to listen; with no host, on loopback.")] = "8470",
    host_name: Annotated[
        list[str] | None, Option(metavar="NAME", help="A name under which it is reached, as by a proxy; repeatable.")
    ] = None,
    max_upload: Annotated[int, Option(metavar="MB", min=1, help="Refuse larger uploads.")] = 500,
    workers: Annotated[
        int | None, Option(metavar="N", min=1, max=64, help="Keep this many scanners warm; 2 to 4 by default.")
    ] = None,
    intel: options.Intel = None,
    allow: options.Allow = None,
    inside: options.Inside = None,
    own_domain: options.OwnDomain = None,
    own_person: options.OwnPerson = None,
    date_order: options.DateOrder = None,
    timezone: options.Timezone = None,
    config: options.Config = None,
) -> None:
    """Serve the console and the API. The token is THREATSIFT_TOKEN, or else it is made and printed."""
    if not state:
        raise UsageError("give the folder of your scans or of a watch with --state DIR; a new one is made")
    from threatsift.server.access import Access
    from threatsift.server.app import create_app
    from threatsift.server.running import create_server, open_listener, write_address

    settings = Settings(
        state=state, intel=tuple(intel or ()), allow=allow, inside=tuple(inside or ()), date_order=date_order,
        timezone=timezone, own_domain=tuple(own_domain or ()), own_person=tuple(own_person or ()),
    )  # fmt: skip
    given = os.environ.get("THREATSIFT_TOKEN", "").strip()
    if not given and _prints_to_journal():
        raise UsageError("set THREATSIFT_TOKEN, since a token that is printed would go into systemd's journal")
    host, port = host_and_port(listen, "--listen")
    access = Access(given or secrets.token_urlsafe(24), host, tuple(host_name or ()))
    with open_listener(host, port) as listener:
        app = create_app(settings, access, max_upload * 1_000_000, workers, console.complain)
        if not access.is_on_loopback:
            console.complain("other machines can connect, and without TLS in front the token travels in the clear")
        # A browser keeps what follows the # to itself, so the token reaches no proxy's log.
        print(f"The console is at {write_address(listener)}{'' if given else f'#token={access.token}'}", flush=True)
        with suppress(KeyboardInterrupt):
            create_server(app, console.complain).run([listener])


def _prints_to_journal() -> bool:
    with suppress(OSError):
        output = os.fstat(1)
        return os.environ.get("JOURNAL_STREAM") == f"{output.st_dev}:{output.st_ino}"
    return False

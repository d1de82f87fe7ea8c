"""`threatsift serve`."""

from typing import Annotated

from typer import Option

from threatsift.cli import console, options
from threatsift.server import serving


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
    serving.serve(
        state=state,
        listen=listen,
        host_name=host_name or (),
        max_upload=max_upload,
        workers=workers,
        allow=allow,
        intel=tuple(intel or ()),
        inside=tuple(inside or ()),
        own_domain=tuple(own_domain or ()),
        own_person=tuple(own_person or ()),
        date_order=date_order,
        timezone=timezone,
        on_listening=lambda url: print(f"The console is at {url}", flush=True),
        say=console.complain,
    )

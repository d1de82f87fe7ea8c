"""From flows and events to logins, each of which `failed`, looks as if it did (`short`), or was `accepted`."""

from string import ascii_letters, digits
from typing import NamedTuple

import numpy as np
import polars as pl

from threatsift.detectors.probe.contacts import ACTOR, TARGET
from threatsift.tables.factorize import Combination
from threatsift.tables.records import or_zero
from threatsift.tables.table import Totals
from threatsift.traffic import services
from threatsift.traffic.packets.schema import TCP

col = pl.col


class Service(NamedTuple):
    """A service that takes passwords: its ports, and what a refused login looks like in a flow."""

    ports: tuple[int, ...]
    # What a session that ends at a refused login looks like. Servers that check a password slowly have `seconds`.
    fewest_sent: int
    most_bytes: int
    seconds: float
    # Its ordinary clients make so many short sessions that the model's limit is multiplied by this.
    factor: int


SERVICES = {
    "SSH": Service((22, 2222), 500, 6000, 1, 1),
    "Telnet": Service((23, 2323), 10, 1500, 1, 1),
    "FTP": Service((21,), 15, 1000, 1, 1),
    "RDP": Service((3389,), 300, 8000, 0, 1),
    "VNC": Service((5900, 5901), 25, 200, 0, 1),
    "SMB": Service((139, 445), 400, 2500, 0, 5),
    "SMTP": Service((25, 465, 587), 40, 7000, 1, 3),
    "POP3": Service((110, 995), 15, 7000, 1, 3),
    "IMAP": Service((143, 993), 15, 7000, 1, 3),
}
WEB = "Web"
SLOT_US = 600_000_000
# `login` is a web login's host and path, and `by_log` is false for flows.
KEYS = [*ACTOR, *TARGET, "dst_port", "service", "login", "by_log", "slot"]
_TOTALS: dict[str, Combination] = {
    **dict.fromkeys(("failed", "short", "accepted", "passwords", "size", "size_squared"), "sum"),
    **dict.fromkeys(("src_is_local", "dst_is_local"), "max"),
    "accepted_us": "min",
}
TABLE = Totals(what="probe's logins", keys=KEYS, columns=_TOTALS, group=[*ACTOR, "service"])
_LONGEST_LOGIN_S, _MOST_MAIL_SENT = 130, 1500
_BY_PORT = {port: name for name, service in SERVICES.items() for port in service.ports}
_BY_CODE = {services.SSH: "SSH", services.FTP: "FTP"}
_IS_LOGIN_PORT, _IS_LOGIN_CODE = np.isin(np.arange(65_536), list(_BY_PORT)), np.isin(np.arange(256), list(_BY_CODE))
_LOGIN_PATH = r"(^|[/_.-])(log[_-]?[io]n|sign[_-]?in|authenticate|auth\.owa|j_security_check|xmlrpc\.php)([/_.-]|$)"
# A server decodes these once, so `/wp-%6cogin.php` is the login page too.
_ESCAPES = {f"%{ord(each):02x}": each.lower() for each in f"{ascii_letters}{digits}-._~/"}


def extract_from_flows(flows: pl.DataFrame) -> pl.DataFrame:
    """Return the sessions with a service that asks for a password. Only their sizes tell how they ended."""
    is_login = _IS_LOGIN_PORT.take(flows["dst_port"].to_numpy()) | _IS_LOGIN_CODE.take(or_zero(flows["service"]))
    is_login &= flows["protocol"].to_numpy() == TCP
    if not is_login.any():
        return pl.DataFrame()
    rows = flows.filter(is_login)
    name = col("service").replace_strict(_BY_CODE, default=col("dst_port").replace_strict(_BY_PORT, default=None))
    lazy = rows.lazy().with_columns(service=name, sent="src_bytes", received="dst_bytes")
    # A banner check, a scan and a refused connection offer no password.
    lazy = lazy.filter(col("sent") >= look_up_service("fewest_sent"), col("received") > 0)
    # A mail server's certificate is large, and so is any message that a client sends.
    most_sent = (
        pl.when(col("service").is_in(["SMTP", "POP3", "IMAP"]))
        .then(_MOST_MAIL_SENT)
        .otherwise(look_up_service("most_bytes"))
    )
    is_small = (col("sent") <= most_sent) & (col("received") <= look_up_service("most_bytes"))
    is_short = is_small & (col("duration_us") / 1e6).is_between(look_up_service("seconds"), _LONGEST_LOGIN_S)
    size = pl.when(is_short).then(col("sent") + col("received")).otherwise(0)
    return _make_logins(
        lazy.rename({"start_us": "time_us"}), by_log=False, short=is_short, accepted=~is_small, size=size
    )


def extract_from_ssh(events: pl.DataFrame) -> pl.DataFrame:
    """Return the logins of an SSH log. Zeek may leave the outcome unset where every attempt failed."""
    accepted, attempts = col("auth_success").fill_null(False), col("auth_attempts").fill_null(1).clip(1, 1000)
    rows = events.lazy().filter(col("auth_success").is_not_null() | (col("auth_attempts") > 0))
    return _make_logins(
        rows, service=pl.lit("SSH"), failed=~accepted, accepted=accepted, passwords=attempts * ~accepted
    )


def extract_from_http(events: pl.DataFrame) -> pl.DataFrame:
    """Return the posts to a login page, and the other requests to our servers, which may ask for a password."""
    if not ((events["method"] == "POST").any() or events["dst_is_local"].any() or events["dst_low"].has_nulls()):
        return pl.DataFrame()
    uri, status = col("uri").str.to_lowercase(), col("status").fill_null(0)
    path = uri.str.replace(r"^https?://[^/]*", "").str.replace(r"[?#;].*", "")
    path = path.str.replace_many(_ESCAPES).str.replace_all("/+", "/").str.head(100)
    rows = events.lazy().drop_nulls(["method", "uri"])
    # An access log does not name its server, which is ours.
    rows = rows.with_columns(col("dst_is_local") | col("dst_low").is_null(), path=path)
    is_post = col("method") == "POST"
    rows = rows.with_columns(is_page=is_post & col("path").str.contains(_LOGIN_PATH))
    # A post that is refused elsewhere comes from a script whose session has run out.
    rows = rows.filter(col("is_page") | (col("dst_is_local") & ~is_post))
    # WordPress refuses a password with 200. Its login page accepts one with a redirect, and its XML-RPC with 200 too.
    is_rpc, is_wordpress = (col("is_page") & col("path").str.ends_with(end) for end in ("/xmlrpc.php", "/wp-login.php"))
    is_app = uri.str.contains("for=jetpack") | col("user_agent").str.contains("wp-android|wp-iphone").fill_null(False)
    is_rpc &= ~is_app
    failed = col("is_page") & (status.is_in([401, 403, 429]) | ((is_rpc | is_wordpress) & (status == 200)))
    is_redirect = status.is_in([302, 303])
    # Other login pages answer a wrong password with a page or with a redirect, so only their number tells.
    is_unclear = ~failed & ~is_wordpress & (is_redirect | status.is_in([0, 200]))
    is_accepted = ~failed & (is_redirect | (status == 200))
    return _make_logins(
        rows.with_columns(col(*TARGET, "dst_port").fill_null(0)),
        service=pl.lit(WEB),
        login=col("host").fill_null("").str.head(100) + pl.when("is_page").then("path").otherwise(pl.lit("")),
        failed=failed,
        short=pl.when("is_page").then(is_unclear).otherwise(status == 401),
        accepted=pl.when("is_page").then(is_accepted).otherwise(status.is_between(200, 299)),
    )


def look_up_service(field: str) -> pl.Expr:
    """Return one field of each row's `Service`."""
    return col("service").replace_strict({name: getattr(each, field) for name, each in SERVICES.items()}, default=None)


def _make_logins(rows: pl.LazyFrame, by_log: bool = True, **given: pl.Expr) -> pl.DataFrame:
    columns = {"service": col("service"), "login": pl.lit("")} | dict.fromkeys(("failed", "short", "size"), pl.lit(0))
    columns |= {"passwords": given.get("failed", pl.lit(0))} | given
    rows = rows.with_columns(**columns, by_log=by_log, slot=col("time_us") // SLOT_US)
    rows = rows.with_columns(col("failed", "short", "accepted", "passwords", "size").cast(pl.Int64))
    rows = rows.with_columns(size_squared=col("size") ** 2, accepted_us=pl.when(col("accepted") > 0).then("time_us"))
    return rows.select(*KEYS, *_TOTALS, "time_us", "source").collect(engine="in-memory")

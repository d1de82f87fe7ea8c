"""A URL cut into the parts that are judged, as a browser would read it."""

import re
import socket
from contextlib import suppress
from ipaddress import IPv6Address
from urllib.parse import unquote

import polars as pl

from threatsift._util.threads import once
from threatsift.names import services
from threatsift.names.brands import brand_table
from threatsift.names.domains import Names, describe_hosts

LONGEST_URL = 8192
_SCHEME = r"^(?i:https?:/*|[a-z][a-z0-9+.-]*://|//)"
_BYTE = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_ADDRESS = rf"^(({_BYTE}\.){{3}}{_BYTE}|\[.*\])$"
# Escaped, not ASCII, or an address, which may be written as one number or in hexadecimal.
_ODD_HOST = r"[^!-$&-Z^-~]|^((\d+|0x[0-9a-f]+)\.){0,3}(\d+|0x[0-9a-f]+)$"
_PRIVATE = r"^((10|127)\.\d+|192\.168|169\.254|172\.(1[6-9]|2\d|3[01]))\.\d+\.\d+$|^\[(::1\]|f[cde])"
_GOVERNMENT = r"(^|\.)(gov|mil|gov\.(uk|au)|go\.jp|gouv\.fr|gc\.ca)$"
# Collectors blank out mail addresses and tokens, nearly always in phishing, so neither may count.
_PERSONAL = r"[a-zA-Z0-9._+-]+(@|%40)[a-zA-Z0-9-]+\.[a-z.]+|dXNlckBleGFtcGxlLmNvbQ=*|REDACTED"
_CAMPAIGN = r"[?&](utm_\w+|_ga|_gl|gclid|fbclid|mc_[ce]id|_hs\w+|mkt_tok)=[^&#]*"
# Honest sites sign people in at these, and so does phishing. They are judged by their domain alone.
_ACCOUNT_WORD = (
    r"(log[-_]?[io]n|sign[-_]?(in|up|on)|regist(er|ration)|(my-?)?accounts?|profile|users?|settings|dashboard|sessions?|new"
    r"|edit|o?auth2?|authorize|sso|saml|(forgot|reset|change)[-_]?password|password|reset|forgot|my|customers?|members?"
    r"|(verify|confirm|activate)([-_]?(email|account))?|unsubscribe|preferences)"
)
# The same holds for the sign-in pages of Exchange, AD FS, Shibboleth, Keycloak, FortiGate and WordPress.
_SOFTWARE_PATH = (
    r"^(owa(/auth/logon\.aspx)?|adfs/ls|idp/profile/[\w/]+|(auth/)?realms/[\w-]+/protocol/[\w/-]+|remote/login"
    r"|wp-login\.php)/?(\?.*)?$"
)
_LANGUAGE = r"[a-z]{2}([-_][a-z]{2})?"
_ACCOUNT_PATH = rf"(?i)^({_LANGUAGE}/)?({_ACCOUNT_WORD}(/|$|(\.aspx)?(\?.*)?$)){{1,4}}$|{_SOFTWARE_PATH}"
_USUAL_SUBDOMAIN = (
    r"^(www\d|m|apps?|my|login|signin|accounts?|auth|sso|idp?|secure|online(banking)?|portal|dashboard"
    r"|(web)?mail|owa|adfs|vpn|remote)$"
)


def describe_urls(urls: pl.Series) -> pl.DataFrame:
    """A row for each plain URL. The scheme, `www.` and a final slash are dropped: they tell only who collected it."""
    frame = split_urls(urls).with_columns(
        name=pl.col("host").str.strip_prefix("www.").str.tail(253),
        has_port=~pl.col("port").fill_null(80).is_in([80, 443]),
    )
    return _with_paths(frame.join(_hosts(frame["name"]), on="name", how="left", maintain_order="left"))


def split_urls(urls: pl.Series) -> pl.DataFrame:
    """The `user`, `host` and `port` of each plain URL, and the `rest` after the first slash."""
    text = urls.fill_null("").str.slice(0, LONGEST_URL).str.replace_all(r"[\t\r\n]", "")
    text = text.str.replace_all("\\", "/", literal=True).str.replace(_SCHEME, "")
    end = text.str.find("[/?#]")
    frame = pl.DataFrame({"authority": text.str.slice(0, end).str.to_lowercase(), "rest": text.str.slice(end)})
    authority = pl.col("authority")
    frame = frame.select(
        user=pl.when(authority.str.contains("@", literal=True)).then(authority.str.replace("@[^@]*$", "")),
        host=authority.str.replace("^.*@", "").str.replace(r":\d*$", "").str.strip_suffix("."),
        port=authority.str.extract(r":(\d+)$").cast(pl.UInt16, strict=False),
        rest=pl.when(end.is_not_null()).then(pl.col("rest").str.strip_prefix("/")).otherwise(pl.lit("")),
    )
    if len(odd := frame["host"].str.contains(_ODD_HOST).arg_true()):
        hosts = frame["host"].clone()
        frame = frame.with_columns(hosts.scatter(odd, [_plain_host(host) for host in hosts.gather(odd)]))
    return frame


def plain_urls(urls: pl.Series) -> pl.Series:
    """As `records.observables.plain_url` spells each. All must have a scheme."""
    urls = urls.str.replace("#.*", "").str.replace(r"^([^?]*)\?$", "$1")
    front = urls.str.extract("^[^:]*://[^/?]*", 0).fill_null("")
    rest = urls.str.slice(front.str.len_chars())
    return front.str.to_lowercase() + "/" + rest.str.strip_prefix("/")


def _plain_host(host: str) -> str:
    """In ASCII, or an address in its usual spelling. Nothing here resolves a name."""
    host = unquote(host).lower()[-253:]
    with suppress(ValueError):
        if host.startswith("["):
            return f"[{IPv6Address(host.strip('[]'))}]"
    with suppress(UnicodeError):
        host = host.encode("idna").decode().rstrip(".")
    with suppress(OSError, ValueError):
        return socket.inet_ntoa(socket.inet_aton(host))
    return re.sub(r"[^!-Z^-~]", "?", host)


@once
def _brand_sites() -> Names:
    return Names(brand_table()["site"].unique())


def _hosts(names: pl.Series) -> pl.DataFrame:
    """`own` is the label that its owner chose, and `subdomain` what stands before it."""
    name, site = pl.col("name"), pl.col("site")
    hosts = describe_hosts(names)
    is_brands = _brand_sites().holds(hosts["site"])
    is_hosted = (site.is_in(services.HOSTING) | site.str.starts_with("blogspot.")) & (name != site)
    is_hosted &= ~(pl.col("is_popular") & name.str.contains(services.PROVIDERS_OWN))
    hosts, is_hosted = hosts.with_columns(is_hosted=is_hosted), pl.col("is_hosted")
    hosts = hosts.with_columns(
        suffix=pl.when(is_hosted).then(site).otherwise("suffix"),
        is_shared=pl.col("is_shared") | is_hosted,
        is_known=(pl.col("is_popular") | is_brands | name.str.contains(_GOVERNMENT)) & ~is_hosted,
        is_open=pl.col("is_open_service") | name.str.contains(services.OPEN_PLACES),
        is_shortener=name.is_in(services.SHORTENERS),
        is_tracker=site.is_in(services.TRACKERS),
        is_address=name.str.contains(_ADDRESS),
        before=name.str.strip_suffix(pl.when(is_hosted).then(site).otherwise("suffix")).str.strip_suffix("."),
    )
    before, is_address = pl.col("before"), pl.col("is_address")
    hosts = hosts.with_columns(own=before.str.split(".").list.last())
    return hosts.select(
        "name", "is_popular", "is_shared", "is_dynamic", "is_open", "is_shortener", "is_tracker", "is_address",
        "surprise",
        is_known=pl.col("is_known") & ~pl.col("is_open") & ~pl.col("is_shortener") & ~pl.col("is_shared"),
        is_internal=pl.when(is_address).then(name.str.contains(_PRIVATE)).otherwise("is_local_name"),
        site=pl.when(is_address | (before == "")).then(name).otherwise(pl.format("{}.{}", "own", "suffix")),
        own=pl.when(is_address).then(pl.lit("")).otherwise("own"),
        suffix=pl.when(is_address).then(pl.lit("")).otherwise("suffix"),
        subdomain=pl.when(is_address).then(pl.lit("")).otherwise(
            before.str.strip_suffix(pl.col("own")).str.strip_suffix(".")
        ),
    )  # fmt: skip


def _with_paths(frame: pl.DataFrame) -> pl.DataFrame:
    """A sender's own click tracker is judged as the sender's domain: all the rest is the mail service's."""
    rest, subdomain, nothing = pl.col("rest"), pl.col("subdomain"), pl.lit("")
    counts_clicks = rest.str.contains(services.TRACKER_PATH) & subdomain.str.contains(services.TRACKER_NAME)
    frame = frame.with_columns(
        counts_clicks=counts_clicks & ~pl.col("is_shared"),
        is_document=(pl.col("name") + "/" + rest).str.contains(services.DOCUMENTS),
    )
    path = rest.str.slice(0, 400).str.replace_all(f"{_PERSONAL}|{_CAMPAIGN}", "").str.strip_chars_end("/?#=")
    frame = frame.with_columns(path=path, is_account_page=rest.str.contains(_ACCOUNT_PATH))
    is_plain = pl.col("counts_clicks") | subdomain.str.contains(_USUAL_SUBDOMAIN)
    return frame.with_columns(
        subdomain=pl.when(is_plain).then(nothing).otherwise(subdomain),
        path=pl.when(pl.col("counts_clicks") | pl.col("is_account_page")).then(nothing).otherwise("path"),
    )

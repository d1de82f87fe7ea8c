"""Whole columns of URLs, cut into the parts that are judged. Each host is the one that a browser would go to."""

import re
from urllib.parse import unquote

import polars as pl

from threatsift._util.texts import Texts
from threatsift._util.threads import cache_once
from threatsift.names.brands import load_brand_table
from threatsift.names.domains import describe_hosts
from threatsift.names.established import find_established
from threatsift.names.lists import place_pattern, read_names
from threatsift.names.matching import match_all
from threatsift.names.name_sets import NameSet
from threatsift.names.urls.parsing import LONGEST_URL, parse_url

_SCHEME = r"^[\x00- ]*(?i:https?:/*|[a-z][a-z0-9+.-]*://|//)"
_BYTE = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_ADDRESS = rf"^(({_BYTE}\.){{3}}{_BYTE}|\[.*\])$"
# Escaped, not ASCII, or an address, which may be written as one number or in hexadecimal.
_ODD_HOST = r"[^!-$&-Z^-~]|^((\d+|0x[0-9a-f]+)\.){0,3}(\d+|0x[0-9a-f]+)$"
_PRIVATE = r"^((10|127)\.\d+|192\.168|169\.254|172\.(1[6-9]|2\d|3[01]))\.\d+\.\d+$|^\[(::1\]|f[cde])"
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
# Only a page's script reads what follows the # after a name without an ending.
_WEB_PAGE = r"(?i)^[^?#]*\.[sx]?html?([?#]|$)|^[^?#.]*#."
# What a shortener or a click tracker puts in place of the target.
_SHORT_CODE = r"^([a-z\d]+[A-Z]|[A-Z\d]{2,}[a-z]|[A-Z][a-z]*[A-Z\d])[a-zA-Z\d]*$"
_OPAQUE_TOKEN = r"[a-zA-Z0-9]{24}"
_MEDIA = r"(?i)^[^?#]*\.(png|jpe?g|gif|webp|avif|ico|css|woff2?|ttf|mp[34]|m4a|webm|mov)([?#]|$)"
_OTHER_FILE = r"(?i)^[^?#]*\.(svg|js|eot|pdf|docx?|xml|webmanifest)([?#]|$)"
_HOME_PAGE = r"^(index|default)\.(html?|php|aspx?)$"


def describe_urls(urls: pl.Series) -> pl.DataFrame:
    """Return a row for each plain URL, with the columns of `split_urls` and `describe_sites` and what its path is.

    The scheme, `www.` and a final slash are dropped: they tell only who collected a URL.
    """
    frame = split_urls(urls).with_columns(
        name=pl.col("host").str.strip_prefix("www.").str.tail(253),
        has_port=~pl.col("port").fill_null(80).is_in([80, 443]),
    )
    return _add_paths(frame.join(describe_sites(frame["name"]), on="name", how="left", maintain_order="left"))


def split_urls(urls: pl.Series) -> pl.DataFrame:
    """Return the `user`, `host` and `port` of each plain URL, and the `rest` after the first slash.

    Plain hosts are cut out of the whole column at once, and only the others go through the browsers' parser.
    """
    text = urls.fill_null("").str.slice(0, LONGEST_URL).str.replace_all(r"[\t\r\n]", "")
    text = text.str.replace_all("\\", "/", literal=True).str.replace(_SCHEME, "")
    end = text.str.find("[/?#]")
    frame = pl.DataFrame({"authority": text.str.slice(0, end).str.to_lowercase(), "rest": text.str.slice(end)})
    authority = pl.col("authority")
    frame = frame.select(
        user=pl.when(authority.str.contains("@", literal=True)).then(authority.str.replace("@[^@]*$", "")),
        host=authority.str.replace("^.*@", "").str.replace(r":\d*$", "").str.strip_chars_end("."),
        port=authority.str.extract(r":(\d+)$").cast(pl.UInt16, strict=False),
        rest=pl.when(end.is_not_null()).then(pl.col("rest").str.strip_prefix("/")).otherwise(pl.lit("")),
    )
    odd = frame["host"].str.contains(_ODD_HOST).arg_true()
    odd = odd.filter(~match_all(frame["host"].gather(odd), rf"^({_BYTE}\.){{3}}{_BYTE}$"))
    if len(odd):
        hosts = frame["host"].clone()
        frame = frame.with_columns(hosts.scatter(odd, [_parse_host(host) for host in hosts.gather(odd)]))
    return frame


def normalize_urls(urls: pl.Series) -> pl.Series:
    """Spell each URL as `records.observables.normalize_url` does. All must have a scheme."""
    urls = urls.str.replace("#.*", "").str.replace(r"^([^?]*)\?$", "$1")
    front = urls.str.extract("^[^:]*://[^/?]*", 0).fill_null("")
    rest = urls.str.slice(front.str.len_chars())
    return front.str.to_lowercase() + "/" + rest.str.strip_prefix("/")


def _parse_host(host: str) -> str:
    """Return a host in ASCII, or an address in its usual spelling. One that browsers refuse keeps what is ASCII."""
    url = parse_url(f"http://{host}")
    if url:
        return f"[{url.host}]" if ":" in url.host else url.host
    return re.sub(r"[^!-Z^-~]", "?", unquote(host).lower()[-253:])


@cache_once
def _load_brand_sites() -> NameSet:
    return NameSet(load_brand_table()["site"].unique())


def describe_sites(names: pl.Series) -> pl.DataFrame:
    """Return a row for each distinct host name, with what kind of place on the web it is.

    `own` is the label that its owner chose, `subdomain` is what stands before that, and `suffix` what follows it.
    A host `is_anyones` if anyone can publish there, and `is_known` if it is not and its owner is well known. It
    `is_established` if it is known, or is one of the many more sites that `established` lists.
    """
    name, site, suffix, nothing = pl.col("name"), pl.col("site"), pl.col("suffix"), pl.lit("")
    is_hosted, is_address, before = pl.col("is_hosted"), pl.col("is_address"), pl.col("before")
    hosts = describe_hosts(names)
    has_known_owner = (
        pl.col("is_popular")
        | _load_brand_sites().holds(hosts["site"])
        | match_all(hosts["name"], place_pattern("governments"))
        | suffix.is_in(read_names("vetted-suffixes.txt"))
    )
    is_providers_own = pl.col("is_popular") & match_all(hosts["name"], place_pattern("providers_own"))
    is_at_hosting = site.is_in(read_names("hosting.txt")) | site.str.starts_with("blogspot.")
    hosts = hosts.with_columns(
        is_hosted=is_at_hosting & (name != site) & ~is_providers_own,
        has_known_owner=has_known_owner,
        is_established=pl.Series(find_established(Texts.of(hosts["site"]))),
        is_bucket=match_all(hosts["name"], place_pattern("buckets")),
        is_open=pl.col("is_open_service") | match_all(hosts["name"], place_pattern("open_hosts")),
        is_shortener=name.is_in(read_names("shorteners.txt")),
        is_tracker=site.is_in(read_names("trackers.txt")),
        is_gateway=match_all(hosts["name"], place_pattern("gateways")),
        is_address=match_all(hosts["name"], _ADDRESS),
    )
    suffix = pl.when(is_hosted).then(site).otherwise(suffix)
    hosts = hosts.with_columns(
        suffix=suffix,
        is_shared=pl.col("is_shared") | is_hosted,
        before=name.str.strip_suffix(suffix).str.strip_suffix("."),
    )
    own = before.str.split(".").list.last()
    is_anyones = pl.any_horizontal("is_open", "is_shortener", "is_shared", "is_bucket")
    return hosts.select(
        "name", "is_popular", "is_shared", "is_dynamic", "is_open", "is_bucket", "is_shortener", "is_tracker",
        "is_gateway", "is_address", "has_abused_suffix", "surprise",
        is_anyones=is_anyones,
        is_known=pl.col("has_known_owner") & ~is_anyones,
        is_established=(pl.col("is_established") | pl.col("has_known_owner")) & ~is_anyones,
        is_national=match_all(hosts["suffix"], place_pattern("national_suffixes")),
        is_internal=pl.when(is_address).then(match_all(hosts["name"], _PRIVATE)).otherwise("is_local_name"),
        site=pl.when(is_address | (before == "")).then(name).otherwise(own + "." + pl.col("suffix")),
        own=pl.when(is_address).then(nothing).otherwise(own),
        suffix=pl.when(is_address).then(nothing).otherwise("suffix"),
        subdomain=pl.when(is_address).then(nothing).otherwise(before.str.strip_suffix(own).str.strip_suffix(".")),
    )  # fmt: skip


def _add_paths(frame: pl.DataFrame) -> pl.DataFrame:
    """Add what each URL's path tells, and the `path` that is judged.

    A sender's own click tracker is judged as the sender's domain: all the rest is the mail service's.
    """
    rest, subdomain, nothing = frame["rest"], frame["subdomain"], pl.lit("")
    link, is_media = frame["name"] + "/" + rest, match_all(rest, _MEDIA)
    is_named_as_tracker = ~pl.col("is_shared") & match_all(subdomain, place_pattern("tracker_subdomains"))
    has_own_token = pl.col("is_established") & match_all(rest, _OPAQUE_TOKEN)
    frame = frame.with_columns(
        counts_clicks=is_named_as_tracker & (has_own_token | match_all(rest, place_pattern("tracker_paths"))),
        is_document=match_all(link, place_pattern("documents")),
        is_on_ipfs=match_all(link, place_pattern("ipfs")) & ~is_media,
        is_stored_page=pl.col("is_bucket") & match_all(rest, _WEB_PAGE),
        is_stored_media=pl.col("is_bucket") & is_media,
        is_file=is_media | match_all(rest, _OTHER_FILE),
        is_account_page=match_all(rest, _ACCOUNT_PATH),
    )
    path = pl.col("rest").str.slice(0, 400).str.replace_all(f"{_PERSONAL}|{_CAMPAIGN}", "").str.strip_chars_end("/?#=")
    has_plain_subdomain = pl.col("counts_clicks") | match_all(subdomain, _USUAL_SUBDOMAIN)
    has_plain_path = pl.col("counts_clicks") | pl.col("is_account_page") | match_all(rest, _HOME_PAGE)
    is_forwarder = pl.any_horizontal("is_shortener", "is_tracker", "is_gateway") & (pl.col("rest") != "")
    is_forwarder |= match_all(link, place_pattern("forwarders"))
    # A shortener that is on no list still looks like one. The model judges such a link, but cannot clear it.
    is_short = (pl.col("name").str.len_bytes() <= 8) & pl.col("rest").str.len_bytes().is_between(4, 10)
    is_like_shortener = is_short & ~pl.col("is_known") & match_all(rest, _SHORT_CODE)
    return frame.with_columns(
        hides_target=pl.col("counts_clicks") | is_forwarder | is_like_shortener,
        subdomain=pl.when(has_plain_subdomain).then(nothing).otherwise("subdomain"),
        path=pl.when(has_plain_path).then(nothing).otherwise(path),
    )

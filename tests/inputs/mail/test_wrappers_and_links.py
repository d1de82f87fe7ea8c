"""Finding links, and taking the wrappers of gateways off them."""

import base64
import re
import string
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.synthetic.mails import message
from threatsift.inputs.mail.parts import read_message
from threatsift.names.urls.wrappers import unwrap

RUNS = string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_"


def safe_link(url):
    return f"https://eur03.safelinks.protection.outlook.com/?url={quote(url, safe='')}&data=04%7C01&reserved=0"


def v1(url):
    return f"https://urldefense.proofpoint.com/v1/url?u={quote(url)}&k=oIvR"


def v2(url):
    text = quote(url).replace("-", "%2D").replace("_", "%5F").replace("%", "-").replace("/", "_")
    return f"https://urldefense.proofpoint.com/v2/url?u={text}&d=Dw&c=x"


def v3(url):
    special = re.compile(rb"[^\w/:.?=&-]{1,65}")
    text = special.sub(lambda run: b"*" if len(run[0]) == 1 else b"**" + RUNS[len(run[0]) - 2].encode(), url.encode())
    tail = base64.urlsafe_b64encode(b"".join(special.findall(url.encode()))).decode().rstrip("=")
    return f"https://urldefense.com/v3/__{text.decode()}__;{tail}!!D9dN!VCWZ$"


@pytest.mark.parametrize(
    ("wrapped", "url"),
    [("https://urldefense.com/v3/__https://a.example:443/search?q=a*test&gs=ps__;Kw!-612!Ue6t$", "https://a.example:443/search?q=a+test&gs=ps"),
     ("https://urldefense.com/v3/__https:/a.example/mart**Anez__;w60!!D9dN!VCWZ$", "https://a.example/martínez"),
     ("https://urldefense.proofpoint.com/v2/url?u=http-3A__www.example.org_url&d=Bw&c=TI", "http://www.example.org/url"),
     ("https://www.google.com/url?sa=D&q=https://a.example/%3Fb&usg=1", "https://a.example/?b")],
)  # fmt: skip
def test_wrappers_as_the_gateways_write_them(wrapped, url):
    assert unwrap(wrapped)[0] == url


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text("ab/-_%*+#&=?í銀", max_size=30), st.lists(st.sampled_from([safe_link, v1, v2, v3]), max_size=3))
def test_any_stack_of_wrappers_comes_off(path, wrappers):
    wrapped = url = f"https://a.example/{path}x"
    for wrap in wrappers:
        wrapped = wrap(wrapped)
    assert unwrap(wrapped)[0] == url and len(unwrap(wrapped)[1]) == len(wrappers)


@pytest.mark.parametrize("host", ["{}.b.example", "{}@b.example", "b.example/{}", "b.example\\.{}", "not{}"])
def test_a_host_that_only_looks_like_a_gateway_is_not_unwrapped(host):
    url = f"https://{host.format('safelinks.protection.outlook.com')}/?url=https%3A%2F%2Fa.example"
    assert unwrap(url) == (url, ())


@pytest.mark.parametrize(
    "html",
    ['<a href=" HTTP:\\\\a.exa\nmple/x">', '<base href="http://a.example/"><a href="x">', "see (http://a.example/x).",
     '<meta http-equiv="Refresh" content="0; URL=http://a.example/x">', '<svg><a xlink:href="http://a.example/x"/></svg>',
     '<script>location.href = "http://a.example/x"</script>', '<a href="http://a.example/x">http://b.example/</a>',
     '<a href="mailto:b@b.example"></a><a href="#top"></a><a href="http://["></a>hxxp://a[.]example/x。'],
)  # fmt: skip
def test_links_are_read_as_a_browser_follows_them(html):
    assert [link.url for link in read_message(bytes(message(html=html)), "").links] == ["http://a.example/x"]

"""One server for all these tests, on a memory of the example office in which a machine has a hostile name."""

import gzip
import shutil

import pytest

import threatsift
from tests.server.serving import HOSTILE, serving
from tests.support import ROOT
from tests.synthetic.pages import PHISHING
from threatsift.memory.store.database import Store


@pytest.fixture(scope="session")
def state(tmp_path_factory):
    folder = tmp_path_factory.mktemp("console")
    office = shutil.copytree(ROOT / "examples/office", folder / "office")
    leases = gzip.decompress((office / "dhcp.log.gz").read_bytes())
    (office / "dhcp.log.gz").write_bytes(gzip.compress(leases.replace(b"PC-", HOSTILE.encode())))
    message = (ROOT / "examples/statement.eml").read_bytes().replace(b"Your statement", HOSTILE.encode())
    (folder / "<b onclick=x>\udcff.eml").write_bytes(message)
    page = PHISHING.replace("Example Bank", HOSTILE.replace("<", "&lt;")).encode()
    list(threatsift.scan(office, folder / "<b onclick=x>\udcff.eml", page, state=folder / "state"))
    return folder / "state"


@pytest.fixture(scope="session")
def running(state):
    with serving(state) as client:
        yield client


@pytest.fixture
def client(running, state):
    yield running
    Store(str(state)).write("DELETE FROM marks")

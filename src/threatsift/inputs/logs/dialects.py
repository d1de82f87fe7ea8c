"""The dialects of flow logs, in the order in which they are tried on a table's columns."""

from threatsift.inputs.logs.argus.dialect import Argus
from threatsift.inputs.logs.cicflowmeter import CicFlowMeter
from threatsift.inputs.logs.clouds.dialects import Aws, Azure, Gcp
from threatsift.inputs.logs.goflow2 import Goflow2
from threatsift.inputs.logs.interface import Dialect
from threatsift.inputs.logs.nfdump.dialect import Nfdump, NfdumpJson, NfdumpNamed
from threatsift.inputs.logs.plain import Plain
from threatsift.inputs.logs.suricata.dialect import Eve
from threatsift.inputs.logs.wireshark.dialect import Wireshark
from threatsift.inputs.logs.zeek.dialect import Zeek
from threatsift.inputs.tables.interface import Table
from threatsift.records.settings import Settings

_DIALECTS = (
    Zeek,
    Eve,
    Argus,
    Nfdump,
    NfdumpNamed,
    NfdumpJson,
    Goflow2,
    Aws,
    Gcp,
    Azure,
    CicFlowMeter,
    Wireshark,
    Plain,
)


def find_dialect(table: Table, settings: Settings) -> Dialect | None:
    dialects = (dialect(table, settings) for dialect in _DIALECTS)
    return next((dialect for dialect in dialects if not dialect.missing()), None)

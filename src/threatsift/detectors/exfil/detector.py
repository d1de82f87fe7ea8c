"""The exfil detector, which reports one finding for each host, peer and way in which data leaves."""

from collections.abc import Iterable, Iterator

from threatsift._util.times import HOUR_US
from threatsift.detectors.exfil import describing, rules
from threatsift.detectors.exfil.destinations import add_history, total_destinations
from threatsift.detectors.exfil.limits import Limits
from threatsift.detectors.exfil.tables import HOST, SERVER, TABLES, extract_rows
from threatsift.detectors.interface import Context
from threatsift.detectors.table_detector import TableDetector
from threatsift.models.folder import Model
from threatsift.records.batches import EventBatch, FlowBatch
from threatsift.records.findings import Finding
from threatsift.tables.windows import Window
from threatsift.traffic.flows.roles import adopt_clients


class ExfilDetector(TableDetector[FlowBatch | EventBatch]):
    """The detector of data that leaves. It takes events only so that the driver names its connections."""

    tables = TABLES
    needs_lone_packets = False
    takes_samples = False

    def __init__(self, model: Model, context: Context) -> None:
        super().__init__(model, context)
        self._limits = model.read_parameters(Limits)

    def update(self, batch: FlowBatch | EventBatch) -> Iterable[Finding]:
        if isinstance(batch, FlowBatch):
            flows = batch.flows if self.context.settings.inside else adopt_clients(batch.flows)
            for name, rows in extract_rows(flows).items():
                self.evidence.add(name, rows)
        return ()

    def judge(self, window: Window, include_all: bool) -> Iterator[Finding]:
        limits, scored = self._limits, []
        # Only memory can call a peer new, for which less is enough.
        bars = [(limits.upload_mb, limits.held_hours), (limits.unnamed_upload_mb, limits.held_hours)]
        bars += [(limits.new_upload_mb, limits.new_held_hours)] if self.context.memory or include_all else []
        least_mb, least_hours = map(min, zip(*bars, strict=True))
        destinations = total_destinations(window, 1e6 * least_mb, HOUR_US * least_hours)
        if destinations.height:
            destinations = add_history(destinations, self.context.memory)
            scored.append((rules.score_uploads(destinations, limits), describing.describe_upload))
            scored.append((rules.score_long_connections(destinations, limits), describing.describe_long_connection))
        if window["pings"].height:
            scored.append((rules.score_pings(window["pings"], limits), describing.describe_tunnel))
        for rows, describe in scored:
            for row in rows.sort("score", *HOST, *SERVER, descending=True).iter_rows(named=True):
                identity, score, fields = describe(row)
                if score >= self.model.threshold:
                    yield self.finding(identity, score, **fields)
                elif include_all:
                    yield self.finding(identity, score, **fields | {"verdict": "below threshold"})

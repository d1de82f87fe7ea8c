"""The second day of the hunting walk-through: the office of `examples/office`, at the same hour a day later."""

import polars as pl

from tests.synthetic.office import RESOLVER, _browsing, _Office
from tests.synthetic.office_logs import write_logs

DAY_S = 86_400


def write_next_day(folder):
    """The font poller and one implant go on, a second implant arrives, and one host calls the old controller once."""
    office = _Office(10, 1, 1)
    _browsing(office)
    controller = {"name": "cdn-metrics-sync.example", "pool": "203.0.113."}
    for who, period, jitter, peer in (
        ([2, 3, 5], 300, 0.2, {"name": "static.webfont-assets.example", "cdn": True}),
        ([8], 120, 0.3, controller),
        ([6], 90, 0.2, {"name": "api.ticket-renewal.example", "pool": "192.0.2."}),
    ):
        ts, client = office.repeating(who, period, jitter, always=True)
        office.connect(ts, client, **peer, sent=office.near(900, len(ts)), received=office.near(3200, len(ts)))
    office.connect([office.start + 1500], office.hosts[7], **controller, service="ssl")
    office.start, office.end = office.start + DAY_S, office.end + DAY_S
    for frames in (office.connections, office.lookups):
        frames[:] = [frame.with_columns(pl.col("ts") + DAY_S) for frame in frames]
    write_logs(folder, office, RESOLVER, ".log.gz")

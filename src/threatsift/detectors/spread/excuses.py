"""Administrators use the same tools as intruders. These are the marks of their work that a single day can show."""

import polars as pl

from threatsift._util.times import HOUR_US
from threatsift.detectors.spread.contacts import AGENT_PORTS, KERBEROS_PORT, MANAGEMENT_PORTS
from threatsift.detectors.spread.rules import is_in_burst
from threatsift.detectors.spread.signs import ACTOR, IS_CONTROLLER, IS_REPLICA, MOVEMENT, TARGET, get_property

col, lit = pl.col, pl.lit
# Each excuse in words, the strongest first.
EXCUSES = {
    "controller": "it is a domain controller, and controllers replicate from each other",
    "routine": "it does the same to most of these hosts hour after hour, as a monitor or a scheduled job does",
    "agents": "hosts report to it, as they do to a deployment server",
    "backup": "it fetches far more than it sends, as a backup server does",
    "help desk": "it visits one host after another through the day, as a help desk does",
}
_ROUTINE_HOURS, _HELP_DESK_HOURS, _FEWEST_AGENTS = 4, 4, 5
# A help desk stays below this many hosts in this many minutes.
_RUSH_HOSTS, _RUSH_MINUTES = 5, 10
_BACKUP_BYTES, _BACKUP_RATIO = 10_000_000, 20
_REMOTE_WORK = ["rdp session", "winrm session"]
_ACTOR, _TARGET, _HOUR = pl.struct(ACTOR).hash(), pl.struct(TARGET).hash(), col("first_us") // HOUR_US


def add_excuses(signs: pl.DataFrame, acts: pl.DataFrame, sessions: pl.DataFrame, clients: pl.DataFrame) -> pl.DataFrame:
    """Add the columns `excuse`, which is null for a sign that has none, and `to_controller` and `to_server`."""
    controllers = _list_controllers(acts, clients)
    replicas = _list_targets(acts, col("sign").is_in([IS_REPLICA, "replication"]))
    servers = _list_targets(sessions, col("to_server"))
    signs = signs.with_columns(
        to_controller=_TARGET.is_in(controllers.implode()), to_server=_TARGET.is_in(servers.implode())
    )
    # A host that also does what no administrator does has no excuse, though a controller still replicates.
    is_caught = signs.select((~get_property("is_also_honest")).any().over(ACTOR)).to_series()
    parts = [signs.filter(is_caught), _find_routines(signs.filter(~is_caught), sessions, clients)]
    is_replicating = (col("sign") == "replication") & _ACTOR.is_in(pl.concat([controllers, replicas]).implode())
    excuse = pl.when(is_replicating).then(lit("controller")).otherwise("excuse")
    return pl.concat(parts, how="diagonal").with_columns(excuse=excuse)


def _find_routines(signs: pl.DataFrame, sessions: pl.DataFrame, clients: pl.DataFrame) -> pl.DataFrame:
    """Give each sign the first excuse that holds for most of its actor's targets."""
    group = [*ACTOR, "sign"]
    recurs = _HOUR.n_unique().over(*group, *TARGET) >= _ROUTINE_HOURS
    signs = signs.with_columns(recurs=recurs, is_agent=_are_agents(signs, clients), in_rush=_are_in_rush(signs))
    fetches = (col("received") >= _BACKUP_BYTES) & (col("received") >= _BACKUP_RATIO * col("sent"))
    is_backup = _holds_for_most(fetches & (col("sign") == "smb session")).over(ACTOR)
    has_agents = _TARGET.filter("is_agent").n_unique().over(ACTOR) >= _FEWEST_AGENTS
    manages = col("dst_port").is_in(MANAGEMENT_PORTS)
    managers = _list_targets(clients, manages & (_ACTOR.filter(manages).n_unique().over(TARGET) >= _FEWEST_AGENTS))
    is_deployer = _ACTOR.is_in(managers.implode()) | (has_agents & _holds_for_most(col("is_agent")).over(group))
    is_help_desk = _ACTOR.is_in(_list_help_desks(signs, sessions).implode())
    is_movement = get_property("verdict") == MOVEMENT
    tests = {
        "routine": _holds_for_most(col("recurs")).over(group),
        "agents": is_deployer & ~col("sign").is_in(["replication", "secrets"]),
        "backup": is_backup & col("sign").is_in(["smb session", "rpc session", "admin share"]),
        "help desk": is_help_desk & is_movement & ~(col("in_rush") | col("to_controller")).any().over(group),
    }
    excuse = pl.coalesce(pl.when(test).then(lit(name)) for name, test in tests.items())
    return signs.with_columns(excuse=excuse).drop("recurs", "is_agent", "in_rush")


def _holds_for_most(condition: pl.Expr) -> pl.Expr:
    return 2 * _TARGET.filter(condition).n_unique() > _TARGET.n_unique()


def _list_targets(rows: pl.DataFrame, condition: pl.Expr) -> pl.Series:
    """List the hashes of the targets of some rows, as they are for actors too."""
    if rows.is_empty():
        return pl.Series("host", dtype=pl.UInt64)
    return rows.filter(condition).select(host=_TARGET).to_series().unique()


def _list_controllers(acts: pl.DataFrame, clients: pl.DataFrame) -> pl.Series:
    """List the hosts that serve Kerberos or Netlogon."""
    is_kerberos = col("dst_port") == KERBEROS_PORT
    by_events = _list_targets(acts, is_kerberos | col("sign").is_in([IS_CONTROLLER, "zerologon"]))
    return pl.concat([by_events, _list_targets(clients, is_kerberos)])


def _are_agents(signs: pl.DataFrame, clients: pl.DataFrame) -> pl.Series:
    """Tell which targets report to their actor. One that only fetched something after the visit does not count."""
    if clients.is_empty():
        return pl.repeat(False, signs.height, eager=True)
    reports = clients.filter(col("dst_port").is_in(AGENT_PORTS)).group_by(actor=_TARGET, target=_ACTOR)
    since = reports.agg(since_us=col("first_us").min(), until_us=col("last_us").max())
    pairs = signs.select("first_us", actor=_ACTOR, target=_TARGET)
    pairs = pairs.join(since, ["actor", "target"], "left", maintain_order="left")
    was_before = col("since_us") < col("first_us").min().over("actor", "target")
    keeps_on = col("until_us") - col("since_us") >= _ROUTINE_HOURS * HOUR_US
    return pairs.select((was_before | keeps_on).fill_null(False)).to_series()


def _are_in_rush(signs: pl.DataFrame) -> pl.Series:
    return is_in_burst(signs.with_columns(value=_TARGET), lit(_RUSH_HOSTS), lit(_RUSH_MINUTES, pl.Int64))


def _list_help_desks(signs: pl.DataFrame, sessions: pl.DataFrame) -> pl.Series:
    """List the hosts that begin to work on another workstation in several different hours."""
    columns = [*ACTOR, *TARGET, "first_us"]
    is_command = (get_property("verdict") == MOVEMENT) & (get_property("fewest") == 1)
    visits = [signs.filter(is_command, ~col("to_controller"))[columns]]
    if sessions.height:
        visits.append(sessions.filter(col("sign").is_in(_REMOTE_WORK), ~col("to_server"))[columns])
    first_visits = pl.concat(visits).group_by(*ACTOR, *TARGET).agg(col("first_us").min())
    hours = first_visits.group_by(host=_ACTOR).agg(hours=_HOUR.n_unique())
    return hours.filter(col("hours") >= _HELP_DESK_HOURS)["host"]

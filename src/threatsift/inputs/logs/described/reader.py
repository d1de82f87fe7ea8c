"""The readers of described logs: one for lines of text, which may mix several formats, and one for tables."""

from collections.abc import Generator, Iterable, Iterator, Sequence

import polars as pl

from threatsift.errors import InputError
from threatsift.inputs.counts import ReadCounts
from threatsift.inputs.interface import Reader, group_into_batches
from threatsift.inputs.logs.described.cutting import MESSAGE
from threatsift.inputs.logs.described.description import Description
from threatsift.inputs.logs.described.records import RecordReader
from threatsift.inputs.logs.prefixes import expand_repeats, restrict_to_ascii, strip_prefixes
from threatsift.inputs.tables.interface import Table, split_lines
from threatsift.records.batches import Batch
from threatsift.records.needs import Kind, Needs, Offer
from threatsift.records.settings import Settings

_LINES_AT_ONCE = 60_000
OTHER_MESSAGES = "other messages"
# Zeek's and Suricata's JSON, which are read only as files of their own.
_MONITORS_RECORD = r'"(?:id[._]orig_h|event_type)" ?:'


def split_messages(block: bytes, first_row: int = 1) -> pl.DataFrame:
    """Return each `line` of a block that is not blank, with its `message` and its number in `#row`."""
    lines = split_lines(block).alias("line")
    # A power cut leaves zeros before the next line. Stripping copies every line, and looking first costs little.
    if (lines.str.starts_with("\0") | lines.str.ends_with(" ")).any():
        lines = lines.str.strip_chars_start("\0").str.strip_chars_end(" ")
    rows = pl.DataFrame([lines, strip_prefixes(lines).alias("message")])
    rows = expand_repeats(rows.filter((MESSAGE != "") & ~MESSAGE.str.starts_with("#")))
    return rows.with_row_index("#row", first_row)


def match_any(patterns: Iterable[str]) -> pl.Expr:
    """Tell whether the message matches one of these patterns."""
    joined = "|".join(f"(?:{pattern})" for pattern in patterns if pattern)
    return MESSAGE.str.contains(restrict_to_ascii(joined)) if joined else pl.lit(False)


class _DescribedLog(Reader):
    """A reader of described logs. The input began with the `formats`, and may hold any that are `possible`."""

    def __init__(self, formats: Sequence[Description], possible: Sequence[Description]) -> None:
        self._is_of_web_server = any(each.is_of_web_server for each in possible)
        self.kinds = tuple(dict.fromkeys(kind for each in possible for kind in each.kinds))
        self.format = "+".join(dict.fromkeys(each.name for each in formats)) or "syslog"

    def offer(self) -> Offer:
        views = ["access"] if self._is_of_web_server else []
        views += ["resolver"] if "dns" in self.kinds else []
        kinds: tuple[Kind, ...] = (*self.kinds, "leases")
        return Offer(self.format, kinds, views=tuple(views))

    def _keep_needed(self, batches: Iterable[Batch], needs: Needs) -> Iterator[Batch]:
        """Leave out the host names, and the half of a proxy's request, that nobody asked for. They are no records."""
        gives_both = {"flows", "http"} <= set(self.kinds)
        for batch in batches:
            is_extra = batch.kind == "leases" or (batch.kind in ("flows", "http") and gives_both)
            if batch.kind in needs.kinds or not is_extra:
                yield batch


class LineLog(_DescribedLog):
    """Lines of text. Behind syslog, any of the `later` formats may turn up, among the messages of other programs.

    `refusal` is raised at the end if no line was a record.
    """

    def __init__(
        self,
        blocks: Iterable[bytes],
        formats: Sequence[Description],
        later: Sequence[Description],
        settings: Settings,
        counts: ReadCounts,
        refusal: InputError,
    ) -> None:
        super().__init__(formats, [*formats, *later])
        self._blocks, self._settings, self._counts, self._refusal = blocks, settings, counts, refusal
        self._readers = [RecordReader(each, settings, counts) for each in formats]
        self._later = list(later)
        # The names of the formats that have had records.
        self._found: dict[str, None] = {}

    def read(self, needs: Needs) -> Iterator[Batch]:
        try:
            for block in _join_blocks(self._blocks):
                yield from self.read_block(block, needs)
        except InputError:
            yield from self.finish(needs)
            raise
        yield from self.finish(needs)
        if not self._found:
            raise self._refusal

    def read_block(self, block: bytes, needs: Needs) -> Iterator[Batch]:
        """Convert whole lines. A log that grows calls this for each arrival, and `finish` when it stops."""
        lines = split_messages(block, self._counts.records + 1)
        self._counts.records += lines.height
        lines = yield from self._give_to(self._readers, lines, needs)
        if (
            lines.height
            and self._later
            and lines.select(match_any(each.recognise for each in self._later).any()).item()
        ):
            new = [each for each in self._later if lines.select(match_any([each.recognise]).any()).item()]
            self._later = [each for each in self._later if each not in new]
            readers = [RecordReader(each, self._settings, self._counts) for each in new]
            self._readers += readers
            lines = yield from self._give_to(readers, lines, needs)
        if lines.height:
            self._count_others(lines)

    def _give_to(
        self, readers: Sequence[RecordReader], lines: pl.DataFrame, needs: Needs
    ) -> Generator[Batch, None, pl.DataFrame]:
        """Give each line to the first of these readers that recognises it, and return the lines that are left."""
        for reader in readers:
            is_own = lines.select(match_any([reader.description.recognise])).to_series()
            own, lines = (lines, lines.clear()) if is_own.all() else (lines.filter(is_own), lines.filter(~is_own))
            if own.height:
                self._found[reader.description.name] = None
                self.format = "+".join(self._found)
                yield from self._keep_needed(reader.read_lines(own), needs)
        return lines

    def finish(self, needs: Needs) -> Iterator[Batch]:
        """Convert what was still waiting for further lines."""
        for reader in self._readers:
            yield from self._keep_needed(reader.finish(), needs)

    def _count_others(self, lines: pl.DataFrame) -> None:
        """Count the lines that are no records. They are damage only in a log that has nothing but records."""
        is_damage = MESSAGE.str.contains(_MONITORS_RECORD)
        if self._readers and not any(reader.description.other_lines for reader in self._readers):
            is_damage |= pl.col("line").str.strip_chars_start().str.len_bytes() == MESSAGE.str.len_bytes()
        damaged = lines.filter(is_damage)
        if damaged.height:
            damage = f"record {damaged['#row'][0]:,} is not as {self.format} writes it"
            self._counts.skip("unreadable row", damaged.height, damage)
        self._counts.skip(OTHER_MESSAGES, lines.height - damaged.height)


class TableLog(_DescribedLog):
    """A table with a header, in any syntax that `inputs.tables` reads."""

    table: Table

    def __init__(self, table: Table, description: Description, settings: Settings) -> None:
        super().__init__([description], [description])
        self.table, self.format = table, f"{description.name}-{table.container}"
        self.records = RecordReader(description, settings, table.counts)

    def read(self, needs: Needs) -> Iterator[Batch]:
        try:
            yield from self.read_table(self.table, needs)
        except InputError:
            yield from self.finish(needs)
            raise
        yield from self.finish(needs)

    def read_table(self, table: Table, needs: Needs) -> Iterator[Batch]:
        """Convert a table's rows. A log that grows calls this for each arrival, and `finish` when it stops."""
        description = self.records.description
        found = {field: table.find(*description.spell_in_table(field)) for field in description.used_fields}
        for frame in table.read_frames(list(dict.fromkeys(filter(None, found.values())))):
            # A dash stands for an unset cell, and null for a field that the table does not have.
            cells = {
                field: _read_text(frame[name]) if name else pl.lit(None, pl.String) for field, name in found.items()
            }
            rows = frame.select(**cells).with_row_index("#row", table.find_first_row(frame))
            yield from self._keep_needed(self.records.read(rows), needs)

    def finish(self, needs: Needs) -> Iterator[Batch]:
        """Convert what was still waiting for further rows."""
        return self._keep_needed(self.records.finish(), needs)


def _join_blocks(blocks: Iterable[bytes]) -> Iterator[bytes]:
    """Join the blocks of a log with long lines, since much of a block's cost does not depend on its size."""
    return map(b"".join, group_into_batches(iter(blocks), _LINES_AT_ONCE, _weigh_block))


def _weigh_block(block: bytes) -> int:
    """Estimate the lines of a block from its first sixteenth."""
    return max(16 * block.count(b"\n", 0, len(block) // 16), _LINES_AT_ONCE // 4)


def _read_text(cells: pl.Series) -> pl.Series:
    return cells.cast(pl.String).str.strip_chars().fill_null("-")

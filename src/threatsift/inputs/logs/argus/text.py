"""The aligned text that Argus's `ra` prints by default, as tab-separated text."""

import re
from collections.abc import Iterator

from threatsift.errors import InputError
from threatsift.inputs.streams import Stream
from threatsift.inputs.tables.interface import read_line_blocks

HEADER = re.compile(rb"^(?=[\w ]* SrcAddr )(?=[\w ]* DstAddr\b)(?=[\w ]*StartTime\b)[\w ]+\r?$", re.MULTILINE)
_ENDPOINTS = ("SrcAddr", "Sport", "DstAddr", "Dport")


def convert_to_tsv(stream: Stream, header: re.Match[bytes]) -> Iterator[bytes]:
    """Cut each line into cells. Each cell ends where its title does. A dot joins a port to its address."""
    titles = list(re.finditer(r"\w+", header[0].decode()))
    ends = [title.end() for title in titles]
    places = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
    endpoints = [position for position, title in enumerate(titles) if title[0] in _ENDPOINTS]
    aligned, cut = endpoints[-1] + 1, 0
    stream.skip(header.start())
    for block in read_line_blocks(stream):
        rows = []
        for line in block.decode(errors="replace").splitlines():
            cells = [line[place].strip(" .") for place in places]
            # A number that outgrows its column pushes the rest to the right.
            rest = line[ends[aligned - 1] :].split()
            if len(rest) == len(cells) - aligned:
                cells[aligned:] = rest
            cut += any(cells[position].endswith("*") for position in endpoints)
            rows.append("\t".join(cells) + "\n")
        yield "".join(rows).encode()
    if cut:
        raise InputError(
            f"Argus's ra cut an address or a port short in {cut:,} of its rows; export it with `ra -n -u -c , -r FILE`"
        )

"""`python -m threatsift.learning.bundling DATA [NAME...]`."""

from argparse import ArgumentParser
from pathlib import Path

from threatsift.errors import ThreatsiftError
from threatsift.learning.bundling.brand_sites import rebuild_brand_sites
from threatsift.learning.bundling.building import find_bundles, rebuild
from threatsift.learning.bundling.popular_sites import rebuild_popular_sites

known = find_bundles()
parser = ArgumentParser(f"python -m {__package__}", description="Rebuild bundled models from the public data.")
parser.add_argument("data", metavar="DATA", type=Path, help="the folder of the public data")
parser.add_argument("names", metavar="NAME", nargs="*", default=[], help=f"by default all: {', '.join(known)}")
arguments = parser.parse_args()
if unknown := [name for name in arguments.names if name not in known]:
    parser.error(f"there is no model {unknown[0]!r} to build; choose from {', '.join(known)}")
if not arguments.names:
    rebuild_popular_sites(arguments.data)
    rebuild_brand_sites(arguments.data)
for name in arguments.names or known:
    try:
        model = rebuild(known[name], arguments.data, print)
    except ThreatsiftError as error:
        parser.exit(2, f"{name} was not rebuilt: {error}\n")
    for result in model.results:
        shown = {key: round(value, 4) for key, value in result["metrics"].items() if isinstance(value, float)}
        print(f"{name}, {result['protocol']}: {shown}", result.get("queue") or result.get("notes", ""), flush=True)

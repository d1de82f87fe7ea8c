"""The table of brands and their domains that ships in the package."""

import gzip
from pathlib import Path

import polars as pl

from threatsift._util.files import write_file_atomically
from threatsift.names.brands import BRAND_SITES
from threatsift.names.domains import add_sites
from threatsift.names.lists import FOLDER

_CREDIT = """\
# Brands and their registered domains, from github.com/2factorauth/twofactorauth (copyright 2factorauth and
# contributors) and github.com/v2fly/domain-list-community (copyright V2Ray), both under the MIT licence:
#
# Permission is hereby granted, free of charge, to any person obtaining a copy of this software and associated
# documentation files (the "Software"), to deal in the Software without restriction, including without limitation the
# rights to use, copy, modify, merge, publish, distribute, sublicense, and/or sell copies of the Software, and to
# permit persons to whom the Software is furnished to do so, subject to the following conditions:
#
# The above copyright notice and this permission notice shall be included in all copies or substantial portions of
# the Software.
#
# THE SOFTWARE IS PROVIDED "AS IS", WITHOUT WARRANTY OF ANY KIND, EXPRESS OR IMPLIED, INCLUDING BUT NOT LIMITED TO THE
# WARRANTIES OF MERCHANTABILITY, FITNESS FOR A PARTICULAR PURPOSE AND NONINFRINGEMENT. IN NO EVENT SHALL THE AUTHORS OR
# COPYRIGHT HOLDERS BE LIABLE FOR ANY CLAIM, DAMAGES OR OTHER LIABILITY, WHETHER IN AN ACTION OF CONTRACT, TORT OR
# OTHERWISE, ARISING FROM, OUT OF OR IN CONNECTION WITH THE SOFTWARE OR THE USE OR OTHER DEALINGS IN THE SOFTWARE.
"""


def rebuild_brand_sites(data: Path) -> None:
    """Write the bundled table from the public lists in the data folder."""
    pairs = pl.read_parquet(data / "pages/brands.parquet").select(
        brand=pl.col("brand").str.to_lowercase().str.replace_all(r"\W", ""),
        name=pl.col("domain").str.to_lowercase().str.strip_prefix("www."),
    )
    # A host under somebody else's domain, such as a CDN's, does not make that domain the brand's.
    owned = add_sites(pairs).filter(pl.col("site") == pl.col("name"), ~pl.col("is_shared"), pl.col("brand") != "")
    lines = owned.select(pl.concat_str("brand", "site", separator="\t")).to_series().unique().sort()
    with write_file_atomically(FOLDER / BRAND_SITES) as draft:
        draft.write_bytes(gzip.compress((_CREDIT + "\n".join(lines) + "\n").encode(), mtime=0))

"""`scan` of a CIC table, beside pandas' `read_csv` and a scikit-learn forest's `predict`."""

import pickle
import sys

import polars as pl
from sklearn.ensemble import RandomForestClassifier

from benchmarks.measuring import THREATSIFT, measure, report
from tests.support import SHARED

_PEER = """
import pickle, sys, pandas
columns, forest = pickle.load(open(sys.argv[2], "rb"))
forest.predict(pandas.read_csv(sys.argv[1])[columns].to_numpy("float32").clip(-1e30, 1e30))
"""


def run(folder, scale):
    if not SHARED.is_dir():
        print("tables: skipped, as the real flows in ../shared are not here")
        return
    flows = pl.concat(map(pl.read_parquet, sorted(SHARED.glob("flows/cic_ddos2019/dhoogla/*"))), how="vertical_relaxed")
    with (folder / "flows.csv").open("wb") as file:
        for piece in range(5 * scale):
            flows.sample(100_000, seed=piece).write_csv(file, include_header=not piece)
    some = flows.sample(20_000, seed=0)
    forest = RandomForestClassifier(n_jobs=-1, random_state=0).fit(
        some.drop("Label").to_numpy(), some["Label"] != "Benign"
    )
    (folder / "forest").write_bytes(pickle.dumps((some.drop("Label").columns, forest)))
    peers = {"pandas and a forest": measure([sys.executable, "-c", _PEER, folder / "flows.csv", folder / "forest"])}
    report(f"scan, {scale * 500_000:,} CIC rows", measure([THREATSIFT, "scan", folder / "flows.csv"]), peers)

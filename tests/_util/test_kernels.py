"""The cache of compiled kernels."""

import runpy

import pytest


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_cache_mends_itself(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    (module := tmp_path / "one.py").write_text(
        "from threatsift._util.kernels import kernel\n@kernel\ndef double(x):\n    return 2 * x\n"
    )

    def cache_hits():
        double = runpy.run_path(str(module), run_name=__name__)["double"]
        assert double(2) == 4
        return sum(double._entry.stats.cache_hits.values())

    assert [cache_hits(), cache_hits()] == [0, 1]
    (entry,) = tmp_path.rglob(f"*.{suffix}")
    entry.write_bytes(entry.read_bytes()[:40])
    assert [cache_hits(), cache_hits()] == [0, 1]

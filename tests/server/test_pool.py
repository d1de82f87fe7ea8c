"""A job that hangs or crashes its worker costs no other job its answer, and nor does sharing a scan."""

import asyncio
import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest

from threatsift.records.settings import Settings
from threatsift.server.scanning import pool
from threatsift.server.scanning.jobs import Job
from threatsift.server.scanning.judging import judge_jobs
from threatsift.server.scanning.process import WorkerProcess


@pytest.mark.slow
def test_a_job_that_hangs_and_then_crashes_holds_up_no_other(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")  # nobody writes to it, so opening it never ends
    (tmp_path / "url").write_text("https://www.example.org/")
    monkeypatch.setattr(pool, "_SHARED_PATIENCE_S", 0.2)
    judge, hanging_ids = WorkerProcess.judge, []

    def note_id(worker, jobs, on_progress):
        if jobs[0].name == "pipe":
            hanging_ids.append(worker._process.pid)
        return judge(worker, jobs, on_progress)

    monkeypatch.setattr(WorkerProcess, "judge", note_id)

    async def run():
        async with pool.Pool(Settings(), 1, pytest.fail) as workers:
            hanging, other = (
                workers.submit(Job(name, str(tmp_path / name), 24, can_share=True)) for name in ("pipe", "url")
            )
            assert (await other.result).verdict == "clean" and not hanging.result.done()
            os.kill(hanging_ids[-1], signal.SIGKILL)
            (report,) = (await hanging.result).reports
            assert (report.status, report.message) == ("error", "crashed its worker")
            assert (await workers.submit(other.job).result).verdict == "clean"

    asyncio.run(run())
    assert len(hanging_ids) == 2 and not any(Path(f"/proc/{id}").exists() for id in hanging_ids)


@pytest.mark.slow
@pytest.mark.parametrize(
    "odd_one", ["https://www.example.org/", "http://" + "." * 9, "not a URL", "https://listed-site.example/a\n"]
)
@pytest.mark.parametrize("include_all", [False, True])
def test_urls_that_share_a_scan_get_the_results_that_they_get_alone(tmp_path, odd_one, include_all):
    (tmp_path / "list").write_text("listed-site.example\n")
    settings, jobs = Settings(intel=tmp_path / "list"), []
    texts = ["https://paypal.com.account-verify.example/signin.php\n", "https://listed-site.example/a", odd_one]
    for number, text in enumerate(texts):
        (tmp_path / str(number)).write_text(text)
        jobs.append(Job(f"upload-{number}", str(tmp_path / str(number)), len(text), include_all, can_share=True))
    together = judge_jobs(jobs, settings, print)
    alone = [judge_jobs([replace(job, can_share=False)], settings, print)[0] for job in jobs]
    for shared, own in zip(together, alone, strict=True):
        assert (shared.reports, shared.alert_count) == (own.reports, own.alert_count)
        assert [
            replace(a, id=b.id, key=b.key) for a, b in zip(shared.findings, own.findings, strict=True)
        ] == own.findings
    assert [result.verdict for result in together[:2]] == ["alert", "alert"]

"""What every registered detector must do, on whichever of the examples it reads. A new one needs no entry here."""

import json
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import threatsift
from tests.support import ROOT, findings_among, watched
from threatsift.detectors.registry import get_method, get_spec, load_specs
from threatsift.engine.driver import Driver
from threatsift.inputs.open_source import OpenSource
from threatsift.inputs.sources import expand
from threatsift.models.folder import list_bundled_names, load_model
from threatsift.records.settings import Settings
from threatsift.records.state import State

EXAMPLES = ROOT / "examples"
SETTINGS = Settings(include_all=True, intel=EXAMPLES / "indicators.txt")
# A model for each method of each detector. Where none is bundled, a stored one stands in.
_STORED = sorted((ROOT / "tests/fixtures/released-9efbffc/models").iterdir())
_NAMES = [*map(str, _STORED), *reversed(list_bundled_names())]
MODELS = {(model.detector, model.takes): model for model in map(load_model, _NAMES)}
METHODS = [(name, takes) for name, spec in load_specs().items() for takes in spec.methods]


@pytest.fixture(params=METHODS, ids=" on ".join)
def model(request):
    return MODELS[request.param]


def options_for(model):
    """Lists are given only where they are needed, since they bring in their detector."""
    return {"models": (model.reference,), "intel": SETTINGS.intel if get_spec(model.detector).with_indicators else ()}


def comparable(found, *ignored):
    records = (
        {**finding.to_record(), **dict.fromkeys(ignored)}
        for finding in findings_among(found)
        if finding.state == "closed"
    )
    return sorted(json.dumps(record, sort_keys=True) for record in records)


def example_timelines():
    """Each file in the examples is a sample, and so is each folder."""
    return [(str(path), list(expand([str(path)]))) for path in sorted(EXAMPLES.iterdir())]


@cache
def samples(reference):
    """The path, offer, batches and findings of each example in which the model finds something."""
    found, model = [], load_model(reference)
    for path, sources in example_timelines():
        offer, batches = None, []
        for source in sources:
            with OpenSource(source, SETTINGS) as opened, suppress(threatsift.InputError):
                if opened.reader and any(map(opened.offer().gives, get_method(model).consumes)):
                    batches += opened.read_batches(Driver(SETTINGS, path).prepare([model], opened.offer()))
                    offer = opened.offer()
        if offer and (len(sources) == 1 or get_method(model).joins):
            driver = prepared(model, path, offer)
            if whole := comparable([*driver.feed(batches), *driver.finish()]):
                found.append((path, offer, batches, whole))
    assert found, f"no example gives {model.name} anything to report"
    return found


def prepared(model, path, offer):
    driver = Driver(replace(SETTINGS, models=(model.reference,)), "" if Path(path).is_dir() else path)
    driver.prepare([model], offer)
    return driver


def taken(batch, positions):
    name = next(each.name for each in fields(batch) if not isinstance(getattr(batch, each.name), str))
    records = getattr(batch, name)
    is_array = isinstance(records, np.ndarray | pl.DataFrame)
    return replace(batch, **{name: records[positions] if is_array else [records[at] for at in positions]})


def cut(batches, pieces):
    parts = (taken(batch, part) for batch in batches for part in np.array_split(np.arange(len(batch)), pieces))
    return [part for part in parts if len(part)]


def saved_and_loaded(driver):
    return State.from_bytes(driver.snapshot().to_bytes())


@pytest.mark.slow
def test_the_size_of_the_batches_changes_nothing(model):
    for path, offer, batches, whole in samples(model.reference):
        driver = prepared(model, path, offer)
        found = [each for batch in cut(batches, 7) for each in [*driver.update(batch), *driver.flush()]]
        assert comparable([*found, *driver.finish()]) == whole


@pytest.mark.slow
def test_it_goes_on_from_its_saved_state(model):
    for path, offer, batches, whole in samples(model.reference):
        driver, found = prepared(model, path, offer), []
        for batch in cut(batches, 3):
            found += findings_among([*driver.update(batch), *driver.flush()])
            state, driver = saved_and_loaded(driver), prepared(model, path, offer)
            found += driver.merge(state)
        assert comparable([*found, *driver.finish()]) == whole


@pytest.mark.slow
@pytest.mark.parametrize("together", [False, True])
def test_scan_gives_the_drivers_findings(model, together):
    for path, _, _, whole in samples(model.reference):
        assert comparable(threatsift.scan(path, **options_for(model), include_all=True, together=together)) == whole


def as_one_stream(path, joined):
    """A folder's logs, as `zcat -f` would join them. The flows come last, as events run ahead of them live."""
    if not Path(path).is_dir():
        return path
    with joined.open("wb") as file:
        for source in sorted(expand([path]), key=lambda source: Path(source.name).name.startswith("conn.")):
            with source.open() as stream:
                file.writelines(iter(stream.read, b""))
    return joined


def reads_traffic(method):
    spec = get_spec(method[0])
    return spec.runs_live and {"pages", "mails"}.isdisjoint(spec.methods[method[1]].consumes)


@pytest.mark.slow
@pytest.mark.parametrize("model", [*filter(reads_traffic, METHODS)], ids=" on ".join, indirect=True)
def test_watch_gives_the_findings_of_a_scan(model, tmp_path):
    for sample, _, _, whole in samples(model.reference):
        path, options = as_one_stream(sample, tmp_path / "joined"), {**options_for(model), "include_all": True}
        scanned, live = list(threatsift.scan(path, **options)), watched(path, **options)
        assert len(scanned) == len(whole) > 0
        # Lists such as a flood's top sources are cut each time it is judged, which live is every second.
        assert comparable(live, "details") == comparable(scanned, "details")


@pytest.mark.parametrize("detector", [name for name, spec in load_specs().items() if not spec.runs_live])
def test_watch_refuses_a_detector_that_reads_no_traffic(detector):
    with pytest.raises(threatsift.UsageError, match=detector):
        watched(EXAMPLES / "flood.pcap.gz", detectors=(detector,))


@pytest.mark.slow
@pytest.mark.parametrize("together", [False, True])
def test_workers_give_the_findings_of_one_process(together):
    options = {"models": [MODELS[method].reference for method in METHODS], "include_all": True, "together": together}
    options["intel"], reports = SETTINGS.intel, []
    alone, shared = (list(threatsift.scan(EXAMPLES, jobs=jobs, on_input=reports.append, **options)) for jobs in (1, 2))
    assert {finding.detector for finding in shared} == set(load_specs())
    assert comparable(shared) == comparable(alone)

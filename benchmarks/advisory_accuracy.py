"""`python -m benchmarks.advisory_accuracy DATA CLONES PART...`: how well `--advisories` and `--against` answer.

DATA is the folder with `advisories/`. CLONES is a pattern such as `clones/{owner}/{name}`, for full clones of the
repositories that it names. The parts are:

- `ranking`: where the fix ranks, with weights that were fitted without the advisory's repository.
- `fit`: fits the weights on all repositories, and writes them into the package.
- `releases`: the status of releases that are known to be affected or not.
- `backports`: the answers for real backports and their parents.
"""

import argparse
import copy
import csv
import gzip
import json
import re
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

import threatsift
from threatsift.detectors.patch.advisories.ranking import RankingWeights, build_features, share_out
from threatsift.detectors.patch.advisories.versions import parse_version
from threatsift.detectors.patch.advisories.words import Query
from threatsift.engine.history.advisories.candidates import SHORTLIST, CandidateRanker, FixSearch
from threatsift.engine.history.advisories.named_fixes import FixFinder
from threatsift.engine.history.advisories.run import load_scorer
from threatsift.engine.history.advisories.windows import find_window, list_own_ranges
from threatsift.engine.history.branches.backports import Backports
from threatsift.engine.history.branches.targets import open_targets
from threatsift.engine.history.origins import Origins
from threatsift.engine.history.project import Project
from threatsift.inputs.advisories.osv import parse_record
from threatsift.inputs.commits.git import Git
from threatsift.inputs.commits.history.graph import CommitGraph, read_refs
from threatsift.inputs.commits.objects import Objects
from threatsift.inputs.counts import ReadCounts
from threatsift.records.settings import Settings

# Nothing was designed on these, nor on ansible's backports.
SET_ASIDE = {"golang/image", "mruby/mruby", "python-pillow/Pillow", "rclone/rclone", "vyperlang/vyper"}
# Other weights are held to be at least 0, which keeps them from fitting the habits of one project.
NEGATIVE = {"other kind of flaw", "names another report", "in no fixed release", "changes no code"}
FREE = {"source files", "lines", "adds more than it removes", "after crash"}
CREDIT = "Advisories of OSS-Fuzz, the Python Packaging Authority and the Go security team (CC-BY-4.0)"
TWO_YEARS_S = 2 * 365 * 86_400


@dataclass
class Example:
    row: dict
    pool: object
    rarities: object
    # The commits that names lead to, and whether the fix's own message names the advisory.
    found: list
    is_named: bool


@contextmanager
def open_project(path, others=()):
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as resources:
        git = Git(path, Path(scratch))
        yield Project(git, Objects(git, resources), CommitGraph(git, read_refs(git), filter(None, git.resolve(others))))


def hide_answer(osv, keep_versions):
    """Return the record without its references, its commits and its list of affected versions."""
    osv = copy.deepcopy(osv) | {"references": []}
    osv["details"] = re.sub(r"\b[0-9a-f]{12,40}\b", "", osv.get("details", ""))
    for affected in osv.get("affected", []):
        ranges = [each for each in affected.get("ranges", []) if each["type"] != "GIT" and keep_versions]
        affected |= {"ranges": ranges, "versions": [], "database_specific": {}}
    return osv


def build_examples(project, ranker, rows, longer):
    """Search as `--range` does, in the release that has the fix or, with `longer`, in at least 500 commits."""
    graph, finder, searches, facts = project.graph, FixFinder(project, {}, []), [], []
    rows = [row for row in rows if row["fixed_tag"]]
    for row in rows:
        record = parse_record(hide_answer(row["osv"], keep_versions=not longer))
        tip = graph.tags[row["fixed_tag"]]
        chosen = graph.select([tip], [graph.tags[row["previous_tag"]]] if row["previous_tag"] else [])
        if longer and len(chosen) < 500:
            chosen = np.union1d(chosen, graph.select([tip])[:500])
        named = finder.find(record)
        window = find_window(project, record, named, chosen)
        searches.append(FixSearch(Query.read(record, named.notes), window, named.clues))
        messages = " ".join(graph.messages[graph.positions[id]] for id in row["fixes"] if id in graph.positions).lower()
        names = [*record.names, *re.findall(r"oss-fuzz\S*?(?:id=|issues/)(\d+)", record.details)]
        facts.append(([graph.ids[at] for at in named.ways], any(name.lower() in messages for name in names)))
    pools = ranker.build_pools(searches)
    return [Example(row, pool, ranker.rarities, *own) for row, pool, own in zip(rows, pools, facts, strict=True)]


def fit_stage(examples, stage):
    """Maximise the likelihood of the fixes in their pools. A fix that is found by its name counts less."""
    examples = [each for each in examples if any(is_fix(each))]
    features = [get_features(each, stage) for each in examples]
    matrix = np.vstack([np.column_stack(list(own.values())) for own in features])
    labels = np.concatenate(list(map(is_fix, examples)))
    owners = np.repeat(np.arange(len(examples)), [len(each.pool.candidates) for each in examples])
    shares = np.array([0.3 if each.found else 1 for each in examples])

    def measure_loss(weights):
        odds = np.exp(matrix @ weights)
        totals, hits = np.bincount(owners, odds), np.bincount(owners, odds * labels)
        slopes = matrix.T @ (shares[owners] * odds * (1 / totals[owners] - labels / hits[owners]))
        return shares @ np.log(totals / hits) + 0.35 * weights @ weights, slopes + 0.7 * weights

    bounds = [(None, None) if name in FREE else (None, 0) if name in NEGATIVE else (0, None) for name in features[0]]
    weights = minimize(measure_loss, np.zeros(len(bounds)), jac=True, method="L-BFGS-B", bounds=bounds).x
    return dict(zip(features[0], weights.round(3).tolist(), strict=True))


def is_fix(example):
    return np.array([each.id in example.row["fixes"] for each in example.pool.candidates], bool)


def get_features(example, stage):
    cache = vars(example).setdefault("features", {})
    if stage not in cache:
        cache[stage] = build_features(example.pool, example.rarities, stage)
    return cache[stage]


def rank(by_repository, clones, score, longer=False, trained_on=None):
    """Return the shortlists and all examples, by repository, and the ranks of the fixes under left-out weights."""
    with ExitStack() as resources:
        rankers, pools = {}, {}
        for name, rows in by_repository.items():
            project = resources.enter_context(open_project(clones(name)))
            rankers[name] = CandidateRanker(project, score, RankingWeights({}))
            pools[name] = build_examples(project, rankers[name], rows, longer)

        def fit_without(name, examples, stage):
            others = [each for other, own in examples.items() if other not in {name, *SET_ASIDE} for each in own]
            return RankingWeights({stage: fit_stage(others, stage)})

        shortlists = {}
        for name, own in pools.items():
            weights = fit_without(name, trained_on[1] if trained_on else pools, "messages")
            orders = (np.argsort(-weights.compute_shares(get_features(each, "messages"), "messages")) for each in own)
            shortlists[name] = [replace(e, pool=e.pool.take(o[:SHORTLIST])) for e, o in zip(own, orders, strict=True)]
            rankers[name].read_code(candidate for each in shortlists[name] for candidate in each.pool.candidates)
    ranks = []
    for name, own in shortlists.items():
        weights = fit_without(name, trained_on[0] if trained_on else shortlists, "diffs")
        shares = [weights.compute_shares(get_features(each, "diffs"), "diffs") for each in own]
        for each, adjusted in zip(own, share_out([each.pool for each in own], shares), strict=True):
            ids = dict.fromkeys([*each.found, *(each.pool.candidates[at].id for at in np.argsort(-adjusted))])
            ranks.append((each, next((at for at, id in enumerate(ids) if id in each.row["fixes"]), np.inf)))
    return shortlists, pools, ranks


def report_ranks(title, ranks):
    for group, repositories in {"design": False, "set aside": True, "all": None}.items():
        for text in ("any", "prose", "crash report", "even if named"):
            own = np.array([
                place for each, place in ranks
                if repositories in (None, each.row["repo"] in SET_ASIDE)
                and (text == "even if named" or (not each.is_named and text in ("any", each.row["text"])))
            ])  # fmt: skip
            if len(own):
                print(
                    f"{title}, {group}, {text}, {len(own)}: {np.mean(own < 1):.0%} first, {np.mean(own < 5):.0%} top 5"
                )


def write_weights(shortlists, pools):
    stages = {"messages": pools, "diffs": shortlists}
    weights = {stage: fit_stage([e for own in each.values() for e in own], stage) for stage, each in stages.items()}
    path = files("threatsift.detectors.patch.advisories") / "weights.json"
    path.write_text(json.dumps({"trained_on": CREDIT, "weights": weights}, indent=1) + "\n")


def list_releases(project, row):
    """Yield an advisory's labelled tags, or else an old release that its versions call affected."""
    yield from ((tag, "affected") for tag in row["affected_tags"])
    yield from ((tag, "unaffected") for tag in row["unaffected_tags"])
    graph, ranges = project.graph, [each for each in list_own_ranges(project, parse_record(row["osv"])) if each.fixed]
    fixes = [graph.positions[id] for id in row["fixes"] if id in graph.positions]
    if row["affected_tags"] or row["unaffected_tags"] or not ranges or not fixes:
        return
    start, end = parse_version(ranges[0].introduced or "0"), parse_version(ranges[0].fixed)
    tags = [each.tag for each in project.releases.all if each.version.is_final and end and start <= each.version < end]
    tags = [tag for tag in tags if not any(graph.holds(graph.tags[tag], at) for at in fixes)]
    old = [tag for tag in tags if graph.times_s[graph.tags[tag]] < graph.times_s[fixes[0]] - TWO_YEARS_S]
    if ranges[0].introduced and tags:
        yield tags[0], "the first release that is stated to be affected"
    elif old:
        yield old[-1], "two years before the fix, where all earlier releases are stated to be affected"


def measure_releases(by_repository, clones):
    """Judge each release twice: with the whole record, and with nothing but its text and its fixes."""
    counts = defaultdict(Counter)
    for name, rows in by_repository.items():
        by_tag = defaultdict(list)
        with open_project(clones(name)) as project:
            for row in rows:
                for tag, truth in list_releases(project, row):
                    by_tag[tag].append((row, truth))
        for tag, own in by_tag.items():
            truths, records = {}, []
            for row, truth in own:
                links = [{"type": "FIX", "url": f"https://github.com/{name}/commit/{id}"} for id in row["fixes"]]
                bare = hide_answer(row["osv"], keep_versions=False) | {"references": links}
                records += [row["osv"], bare | {"id": f"{bare['id']}-bare"}]
                truths |= {bare["id"]: ("whole record", truth), f"{bare['id']}-bare": ("fixes alone", truth)}
            with tempfile.NamedTemporaryFile("w") as file:
                json.dump(records, file)
                file.flush()
                for advisory in threatsift.scan(clones(name), advisories=file.name, against=tag, on_input=id):
                    counts[*truths[advisory.id], "set aside" if name in SET_ASIDE else "design"][advisory.status] += 1
                    if not advisory.alert and truths[advisory.id][1] != "unaffected":
                        print(f"cleared: {advisory.id} in {tag}: {advisory.reasons[0]}")
    for key, own in sorted(counts.items()):
        print(f"{', '.join(key)} ({own.total()}): {dict(own.most_common())}")


def measure_backports(data, clones, wanted):
    with (data / "advisories/backports.csv").open() as file:
        rows = list(csv.DictReader(file))
    for name in dict.fromkeys(row["repo"] for row in rows if not wanted or row["repo"] in wanted):
        own, counts = [row for row in rows if row["repo"] == name], defaultdict(Counter)
        ids = [row[key] for row in own for key in ("fix", "against") if re.fullmatch("[0-9a-f]{40}", row[key])]
        with open_project(clones(name), ids) as project:
            graph = project.graph
            for row in own:
                tip = graph.ids[graph.tags[row["against"]]] if row["against"] in graph.tags else row["against"]
                (target,) = open_targets(project, tip, tip, ReadCounts(), ExitStack())
                answer = Backports(target, Origins(project)).judge(graph.positions[row["fix"]])
                counts[row["truth"]][answer.status] += 1
                if (answer.status == "present") != (row["truth"] == "present") or answer.status == "not affected":
                    print(f"{row['fix'][:12]} in {row['against'][:12]} is {row['truth']}: {answer.reason}")
        print(name, {truth: dict(each) for truth, each in counts.items()})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("clones")
    parser.add_argument("parts", nargs="+", choices=["ranking", "fit", "releases", "backports"])
    parser.add_argument("--model", help="a patch model that was trained without these repositories")
    parser.add_argument("--only", action="append", metavar="OWNER/NAME", help="measure on this repository; repeatable")
    options = parser.parse_args()
    by_repository = defaultdict(list)
    with gzip.open(options.data / "advisories/advisories.jsonl.gz") as lines:
        for row in map(json.loads, lines):
            if not options.only or row["repo"] in options.only:
                by_repository[row["repo"]].append(row)

    def find_clone(repository):
        owner, name = repository.split("/")
        return Path(options.clones.format(owner=owner, name=name))

    if {"ranking", "fit"} & set(options.parts):
        score = load_scorer(Settings(models=(options.model,) if options.model else ()))
        shortlists, pools, ranks = rank(by_repository, find_clone, score)
        if "fit" in options.parts:
            write_weights(shortlists, pools)
        if "ranking" in options.parts:
            report_ranks("the fixing release", ranks)
            prose = {name: [row for row in rows if row["text"] == "prose"] for name, rows in by_repository.items()}
            prose = {name: rows for name, rows in prose.items() if rows}
            report_ranks("500 commits or more", rank(prose, find_clone, score, True, (shortlists, pools))[2])
    if "releases" in options.parts:
        measure_releases(by_repository, find_clone)
    if "backports" in options.parts:
        measure_backports(options.data, find_clone, options.only)


if __name__ == "__main__":
    main()

"""Giving a CVE id to the commits that fix it, where only a merge or a changelog names it."""

from collections import defaultdict
from collections.abc import Iterable

from threatsift.detectors.patch.advisories.references import cite_names
from threatsift.detectors.patch.announcements import MOST_IDS_IN_FIX, list_advisory_ids
from threatsift.engine.history.advisories.changelogs import Changelogs
from threatsift.engine.history.advisories.named_fixes import list_code_changes
from threatsift.engine.history.project import Project

_MOST_CHANGELOG_IDS = 500


def carry_ids(project: Project, tips: Iterable[int]) -> dict[str, dict[str, str]]:
    """Return by commit the advisory ids that it inherits, each with how. Changelogs are read as of `tips`."""
    graph = project.graph
    carried: dict[str, dict[str, str]] = defaultdict(dict)
    naming = {at: list_advisory_ids(graph.messages[at].encode()) for at in graph.search(r"(?i)cve.?\d{4}|ghsa-")}
    for at, ids in naming.items():
        if graph.is_merge[at] and len(ids) <= MOST_IDS_IN_FIX:
            for fix in list_code_changes(project, [at]):
                carried[graph.ids[fix]] |= dict.fromkeys(ids, "the merge of its pull request names it")
    settled = {id for own in carried.values() for id in own}
    settled |= {id for at in project.keep_code_changes(list(naming)) for id in naming[at]}
    for tip in tips:
        changelogs = Changelogs(project, tip)
        for id in [each for each in changelogs.list_ids() if each not in settled][:_MOST_CHANGELOG_IDS]:
            leads = (lead for entry in changelogs.find_entries(cite_names([id])) for lead in changelogs.follow(entry))
            found = ((list_code_changes(project, commits), way) for commits, way in leads)
            fixes, way = next((each for each in found if each[0]), ([], ""))
            for fix in fixes:
                carried[graph.ids[fix]].setdefault(id, way)
    return carried

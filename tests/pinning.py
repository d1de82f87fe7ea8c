"""The features and scores of the examples in fixtures/pinned. `python -m tests.pinning` stores them anew."""

import hashlib
import json
from functools import partial

import threatsift
from tests.support import ROOT, batches_of
from threatsift.detectors._shared.bags import VIEW_BITS
from threatsift.detectors.page.model import features as page_features
from threatsift.detectors.page.model import tokens as page_tokens
from threatsift.detectors.patch.model import features as patch_features
from threatsift.detectors.patch.model import tokens as patch_tokens
from threatsift.detectors.patch.paper.sequences import list_words

PINNED = ROOT / "tests" / "fixtures" / "pinned"


def features_of_pages(path):
    pages = [page for batch in batches_of(path) for page in batch.pages]
    measured = page_features.measure(pages)[0]
    return [
        _features(measured, at, page_features.DENSE, page_tokens.VIEWS) | {"no content": why}
        for at, why in enumerate(measured.no_content)
    ]


def features_of_commits(path):
    commits = [commit for batch in batches_of(path) for commit in batch.commits]
    measured = patch_features.measure(commits)
    return [
        _features(measured, at, patch_features.DENSE, patch_tokens.VIEWS) | {"sequence": " ".join(list_words(commit))}
        for at, commit in enumerate(commits)
    ]


def scores(model, path):
    findings = threatsift.scan(path, models=[model], include_all=True, on_input=lambda report: None)
    return [{"score": finding.score, "verdict": finding.verdict} for finding in findings]


def _features(measured, at, dense_names, views):
    """The dense features that are not zero, and the size and a digest of each view's hashed tokens."""
    dense = zip(dense_names, measured.dense[at].tolist(), strict=True)
    features = {name: round(value, 5) for name, value in dense if value}
    tokens = sorted(measured.bags.tokens[measured.bags.get_span(at)][["slot", "count"]].tolist())
    for number, view in enumerate(views):
        if own := [(slot, count) for slot, count in tokens if slot >> VIEW_BITS == number]:
            features[f"tokens: {view}"] = f"{len(own)}, {hashlib.sha256(json.dumps(own).encode()).hexdigest()[:12]}"
    return features


# By stored file: the folder of its examples, and what gives the values of each item in an example.
PINS = {
    "page-features": ("page", features_of_pages),
    "page-scores": ("page", partial(scores, "page")),
    "patch-features": ("patch", features_of_commits),
    "patch-scores": ("patch", partial(scores, "patch")),
    "patch-gru-scores": ("patch", partial(scores, "patch-gru")),
}


def current(pin):
    folder, values_of = PINS[pin]
    return {
        f"{path.name} #{number}": values
        for path in sorted((PINNED / folder).iterdir())
        for number, values in enumerate(values_of(path), 1)
    }


def stored(pin):
    return json.loads((PINNED / f"{pin}.json").read_text())


def main():
    for pin in PINS:
        (PINNED / f"{pin}.json").write_text(json.dumps(current(pin), indent=1) + "\n")


if __name__ == "__main__":
    main()

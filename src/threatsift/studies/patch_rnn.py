"""Alam and Fitrianah (2025): security patches by four recurrent networks."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from threatsift._util.arrays import Array
from threatsift.detectors.patch.paper.sequences import list_words
from threatsift.learning.data import splits
from threatsift.learning.data.labelled_commits import UNKNOWN, LabelledCommits, load_commits
from threatsift.learning.data.labelled_tables import Labelling
from threatsift.learning.data.labels import require_both_classes
from threatsift.learning.measuring import figures
from threatsift.learning.measuring.metrics import measure
from threatsift.learning.recurrent import DEFAULTS, TITLES, RecurrentClassifier, search_settings
from threatsift.output.report.documents import Section
from threatsift.studies.study import Study

# Embedding, units and rate; the default's accuracy; the tuned accuracy, recall, precision, F1 and AUC.
_PUBLISHED = {
    "rnn": ((146, 74, 0.000157), 0.7167, (0.7517, 0.6076, 0.6337, 0.6204, 0.7752)),
    "lstm": ((125, 246, 0.002436), 0.7420, (0.7506, 0.6221, 0.6277, 0.6249, 0.7792)),
    "gru": ((120, 75, 0.002820), 0.7688, (0.7739, 0.6583, 0.6624, 0.6603, 0.8127)),
    "bilstm": ((289, 254, 0.000186), 0.7463, (0.7688, 0.6093, 0.6689, 0.6377, 0.8055)),
}
_PAPER, _FEATURES = "paper, 70/15/15", "message and diff"
_INTRODUCTION = """Alam and Fitrianah, IJECE 15(4), 2025, on PatchDB (Wang et al., 2021) or its forerunner. Our
reading: TF-IDF picks 8,000 words, and a network reads the first 96 of a commit's message and changed lines, backwards,
so that the subject comes last. Oversampling touches the training part only. CVE ids are masked throughout. The search
begins with the paper's settings, runs on a sample of the training part, and goes on where it stopped when the same
output folder is given again. The honest protocol holds out whole projects, and then the other files altogether."""


@dataclass(frozen=True)
class _Texts:
    words: list[list[str]]
    labels: Array

    def take(self, positions: Array) -> tuple[list[list[str]], Array]:
        return [self.words[position] for position in positions], self.labels[positions]


def run(data: Path, study: Study) -> None:
    """Run the study on the labelled commits in a folder, and write its report."""
    commits = load_commits([str(data)], Labelling(), study.say)
    commits = commits.take(splits.sample(len(commits.commits), 1500 if study.quick else None))
    require_both_classes(commits.facts["label"] == 1, commits.facts["label"], least=20)
    texts = _Texts([list_words(commit) for commit in commits.commits], commits.labels)
    in_main = (commits.facts["file"] == commits.facts["file"].mode().min()).to_numpy()
    main, others = np.flatnonzero(in_main), np.flatnonzero(~in_main)
    _explore(study, commits.take(main), texts.take(main)[0])

    _, train, rest = splits.hold_out(texts.labels[main], 0.3)
    _, validation, test = splits.hold_out(texts.labels[main][rest], 0.5)
    _compare_default_and_tuned(study, texts, main[train], main[rest][validation], main[rest][test])

    projects = commits.facts["project"].to_numpy()
    named = main[projects[main] != UNKNOWN]
    if len(set(projects[named])) > 1:
        # Half the rows can be one project's, which must not be the whole test.
        folds = splits.split_by_group(texts.labels[named], projects[named])
        _, train, test = max(folds, key=lambda fold: len(set(projects[named][fold.test])))
        _test_unseen(
            study, texts, named[train], {"honest, projects held out": named[test], "honest, other files": others}
        )
    study.write(_INTRODUCTION)


def _explore(study: Study, commits: LabelledCommits, words: list[list[str]]) -> None:
    facts = commits.facts.with_columns(pl.col("label").replace_strict({0: "other", 1: "security"}))
    pictures = {
        title: figures.draw_bars(title, {"commits": dict(Counter(facts[column]).most_common(12))})
        for title, column in (("Class balance", "label"), ("Sources", "origin"), ("Projects", "project"))
    }
    for label, name in ((1, "security"), (0, "other")):
        counts = Counter(word for text, own in zip(words, commits.labels, strict=True) if own == label for word in text)
        pictures[f"Words: {name}"] = figures.draw_bars(
            f"Commonest words: {name}", {"count": dict(counts.most_common(20))}
        )
    for part in ("message", "diff"):
        lengths = np.array([len(getattr(commit, part)) for commit in commits.commits])
        by_class = {"security": lengths[commits.labels == 1], "other": lengths[commits.labels == 0]}
        pictures[f"Lengths: {part}"] = figures.draw_histograms(f"Length of the {part}", by_class, "bytes")
    study.sections.append(Section(f"Data: {len(words):,} distinct commits", figures=pictures))


def _compare_default_and_tuned(study: Study, texts: _Texts, train: Array, validation: Array, test: Array) -> None:
    scored, pictures, trials = {}, dict[str, bytes](), list[dict[str, Any]]()
    test_words, test_labels = texts.take(test)
    short = {"epochs": 2} if study.quick else {}
    for kind, (chosen, default_accuracy, reported) in _PUBLISHED.items():
        papers = DEFAULTS | dict(zip(("embedding", "units", "learning_rate"), chosen, strict=True)) | {"epochs": 2}
        search = search_settings(
            kind,
            *texts.take(train[splits.sample(len(train), 200 if study.quick else 4000)]),
            study.trials or (1 if study.quick else 4),
            first=[DEFAULTS | short] if study.quick else [papers, DEFAULTS],
            journal=study.folder / "search.db",
        )
        trials += [{"network": TITLES[kind], **each.params, "1 - AUC": each.value} for each in search.trials]
        published = dict(zip(("accuracy", "recall", "precision", "f1", "roc_auc"), reported, strict=True))
        for name, settings, paper in (
            (f"{TITLES[kind]}, default", short, {"accuracy": default_accuracy}),
            (TITLES[kind], search.best_params, published),
        ):
            model = RecurrentClassifier(kind, settings).fit(*texts.take(train), texts.take(validation))
            scored[name] = test_labels, model.predict_proba(test_words)[:, 1]
            metrics = measure(*scored[name])
            study.record(name, _PAPER, _FEATURES, metrics, paper)
        pictures |= figures.draw_training_curves(name, model.history_)
        pictures[f"{name}: confusion matrix"] = figures.draw_confusion(
            name, metrics["confusion"], ("other", "security")
        )
    study.record("TF-IDF, logistic", _PAPER, _FEATURES, _measure(_make_baseline().fit(*texts.take(train)), texts, test))
    study.sections.append(Section("Search", rows=trials))
    study.sections.append(Section(f"Figures: {_PAPER}", figures=figures.draw_curves(scored) | pictures))


def _test_unseen(study: Study, texts: _Texts, train: Array, tests: dict[str, Array]) -> None:
    settings = {"epochs": 1} if study.quick else {"epochs": 2}
    models = {f"{title}, default": RecurrentClassifier(kind, settings) for kind, title in TITLES.items()}
    for name, model in (models | {"TF-IDF, logistic": _make_baseline()}).items():
        model.fit(*texts.take(train))
        for protocol, test in tests.items():
            if len(test):
                study.record(name, protocol, _FEATURES, _measure(model, texts, test))


def _make_baseline() -> Any:
    return make_pipeline(TfidfVectorizer(analyzer=list, sublinear_tf=True), LogisticRegression(class_weight="balanced"))


def _measure(model: Any, texts: _Texts, test: Array) -> dict[str, Any]:
    words, labels = texts.take(test)
    return measure(labels, model.predict_proba(words)[:, 1])

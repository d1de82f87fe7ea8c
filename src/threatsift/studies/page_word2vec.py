"""Liaquathali and Kadirvelu (2025): malicious pages from the mean word vector of their text."""

from pathlib import Path

import numpy as np

from threatsift._util.arrays import Array
from threatsift.detectors.page.paper.word_vectors import TAG_VIEWS, extract_tag_text
from threatsift.detectors.page.parsing.document import parse_page
from threatsift.learning.data import splits
from threatsift.learning.data.labelled_pages import LabelledPages, group_pages, load_pages, measure_all
from threatsift.learning.data.labelled_tables import Labelling
from threatsift.learning.data.labels import require_both_classes
from threatsift.learning.estimators import TITLES, Classifier
from threatsift.learning.fitting.pretrained import embed_sentences, load_word_vectors
from threatsift.learning.measuring import figures
from threatsift.output.report.documents import Section
from threatsift.studies.study import Study, run_folds

# Accuracy in percent, in the order of `TAG_VIEWS`.
_PUBLISHED = {
    "logistic": (84.5, 83.2, 76.9, 87.2),
    "svm": (86.5, 85.8, 78.3, 89.6),
    "knn": (90.1, 89.9, 87.1, 91.7),
    "tree": (91.4, 91.8, 89.7, 92.1),
    "forest": (93.9, 93.7, 92.4, 94.7),
    "boosting": (89.5, 88.8, 86.5, 91.1),
    "xgboost": (93.9, 93.5, 91.9, 94.6),
}
_NAMES = {"p": "p", "div": "div", "meta": "meta", "all": "all three"}
_INTRODUCTION = """Liaquathali and Kadirvelu, IJRA 14(1), 2025, on other pages than theirs. The paper's protocol is
stratified 5-fold cross-validation, here repeated twice, in which copies of one phishing kit fall on both sides. The
honest protocol keeps each site and each group of near-duplicates on one side, and then tests on another collector's
pages. Our reading: nested div text counts once, and "all three" joins the texts before averaging. Sentence embeddings
(Xenova/all-MiniLM-L6-v2) are the paper's future work, and run only with --sentence-embeddings."""


def run(data: Path, study: Study) -> None:
    """Run the study on the labelled pages in a folder, and write its report."""
    vectors = load_word_vectors(study.vectors, [str(data)])
    pages, others = _split_off_main(load_pages([str(data)], Labelling(), study.say), 300 if study.quick else 12_000)
    labels, trees = pages.labels, (parse_page(page).tree for page in pages.pages)
    texts: dict[str, list[str]] = {view: [] for view in TAG_VIEWS}
    for tree in trees:
        for view in TAG_VIEWS:
            texts[view].append(extract_tag_text(tree, view))
    repeated = [fold for seed in (0, 1) for fold in splits.split_stratified(labels, seed=seed)]
    grouped = list(splits.split_by_group(labels, group_pages(pages, measure_all(pages.pages))))
    if study.quick:
        repeated, grouped = repeated[:1], grouped[:1]
    for view in TAG_VIEWS:
        rows = vectors.compute_means(texts[view])
        _compare_models(study, f"paper, {_NAMES[view]}", view, rows, labels, repeated)
    _compare_models(study, "honest, grouped", "all", rows, labels, grouped)
    if others.pages:
        both = np.vstack(
            [rows, vectors.compute_means([extract_tag_text(parse_page(page).tree, "all") for page in others.pages])]
        )
        fold = splits.Fold("", np.arange(len(labels)), np.arange(len(labels), len(both)))
        _compare_models(study, "honest, other collectors", "all", both, np.append(labels, others.labels), [fold])
    if study.sentence_embeddings:
        rows = embed_sentences(texts["all"])
        for protocol, folds in (("paper, all three", repeated), ("honest, grouped", grouped)):
            outcome = run_folds(_make_classifier("xgboost"), rows, labels, folds)
            study.record("XGBoost", protocol, "all three, sentence embeddings", outcome.metrics)
    study.write(_INTRODUCTION)


def _split_off_main(pages: LabelledPages, most: int) -> tuple[LabelledPages, LabelledPages]:
    """Separate the file that has both classes and the most markup, for the paper's protocol, from the others."""
    files = pages.facts["file"].to_numpy()

    def rate_file(file: str) -> tuple[int, float]:
        own = np.flatnonzero(files == file)
        return len(set(pages.labels[own])), float(np.mean([len(pages.pages[at].html) for at in own]))

    in_main = files == max(np.unique(files), key=rate_file)
    main, others = pages.take(np.flatnonzero(in_main)), pages.take(np.flatnonzero(~in_main))
    require_both_classes(main.facts["label"] == 1, main.facts["label"], least=20)
    others = others.drop_repeats() if others.pages else others
    return main.take(splits.sample(len(main.pages), most)), others.take(splits.sample(len(others.pages), most))


def _make_classifier(kind: str) -> Classifier:
    return Classifier(kind, {"max_bin": 32} if kind == "xgboost" else None, by_rank=False)


def _compare_models(
    study: Study, protocol: str, view: str, rows: Array, labels: Array, folds: list[splits.Fold]
) -> None:
    scored, pictures = {}, {}
    for kind, accuracies in _PUBLISHED.items():
        outcome = run_folds(_make_classifier(kind), rows, labels, folds)
        published = {"accuracy": round(accuracies[TAG_VIEWS.index(view)] / 100, 3)}
        study.record(TITLES[kind], protocol, _NAMES[view], outcome.metrics, published)
        scored[TITLES[kind]] = outcome.scored
        if view == "all" or kind == "forest":
            pictures[TITLES[kind]] = figures.draw_confusion(
                TITLES[kind], outcome.metrics["confusion"], ("benign", "malicious")
            )
    curves = figures.draw_curves(scored) if len(set(outcome.scored[0])) == 2 else {}
    study.sections.append(Section(f"Figures: {protocol}", figures=curves | pictures))

"""Models described for people."""

from threatsift.models.folder import Model
from threatsift.output.report.documents import Document, Section

_SHOWN = ("count", "accuracy", "recall", "false_alarms", "roc_auc")


def build_catalogue(models: list[Model]) -> Document:
    """Build the list of these models."""
    rows = [
        {"name": model.name, "detector": model.detector, "kind": model.kind, "finds": model.description}
        for model in models
    ]
    return Document("Bundled models", [Section("`threatsift models NAME` shows one in full", rows=rows)])


def build_card(model: Model) -> Document:
    """Build one model's card: what it finds, its features, its data and its results."""
    facts = (
        f"{model.description} Detector {model.detector}, kind {model.kind}, takes {model.takes}. "
        f"It alerts from a score of {model.threshold:.4f}; false alarms are counted per {model.false_alarm_unit}."
    )
    try:
        data = [{name: entry.get(name) for name in ("name", "credit", "terms")} for entry in model.training_data]
        results = [
            {"protocol": result["protocol"], **{name.replace("_", " "): result["metrics"].get(name) for name in _SHOWN}}
            for result in model.results
        ]
        features = ", ".join(model.features)
    except (KeyError, TypeError, AttributeError) as error:
        raise model.explain_damage(f"its card is not valid ({error})") from None
    sections = [Section("Model", facts.strip()), Section("Features", features), Section("Data", rows=data)]
    return Document(str(model.name), [*sections, Section("Results on data held out", rows=results)])

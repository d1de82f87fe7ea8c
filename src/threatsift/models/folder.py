"""A model is a folder: `model.json`, and weights in formats that hold no code."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

from threatsift._util.files import write_folder_atomically
from threatsift.errors import ModelError, UsageError
from threatsift.models.migrations.manifests import migrate_manifest

FORMAT_VERSION = 1
MANIFEST, WEIGHTS, NETWORK, REPORT = "model.json", "weights.npz", "network.onnx", "report.html"
OWN_FILES = {MANIFEST, WEIGHTS, NETWORK, REPORT}
BUNDLED = Path(__file__).parent / "bundled"

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class Model:
    """The content of `model.json`; docs/research/training.md describes each field."""

    folder: Path
    name: str
    detector: str
    takes: str
    kind: str
    threshold: float
    false_alarm_unit: str
    description: str = ""
    features: list[str] = field(default_factory=list)
    parameters: dict[str, Any] = field(default_factory=dict)
    training_data: list[dict[str, str]] = field(default_factory=list)
    results: list[dict[str, Any]] = field(default_factory=list)

    @cached_property
    def reference(self) -> str:
        """The name or path by which `load_model` loads this model again, in any process."""
        return self.name if self.folder == BUNDLED / self.name else str(self.folder.absolute())

    def __reduce__(self) -> tuple[Callable[[str], "Model"], tuple[str]]:
        return load_model, (self.reference,)

    def read_parameters(self, shape: Callable[..., Settings]) -> Settings:
        """Return the parameters as the dataclass that the detector expects."""
        try:
            return shape(**self.parameters)
        except (TypeError, ValueError, AttributeError) as error:
            raise self.explain_damage(f"its parameters do not fit ({error})") from None

    def load_once(self, name: str, load: Callable[[], Settings]) -> Settings:
        """Call `load` the first time, and then return what it gave. Weights are too slow to load for each input."""
        loaded: dict[str, Settings] = vars(self).setdefault("_loaded", {})
        if name not in loaded:
            loaded[name] = load()
        return loaded[name]

    def to_record(self) -> dict[str, Any]:
        """Return the model as `model.json` holds it."""
        record = {"format_version": FORMAT_VERSION, **asdict(self)}
        del record["folder"]
        return record

    def explain_damage(self, cause: str) -> ModelError:
        """Make the error that says why this model cannot be used."""
        return ModelError(f"the model in {self.folder} is damaged: {cause}")


@cache
def list_bundled_names() -> list[str]:
    """Return the names of the models that ship in the package."""
    return sorted(manifest.parent.name for manifest in BUNDLED.glob(f"*/{MANIFEST}"))


def load_model(name: str) -> Model:
    """Load a bundled model by its name, or any model by its folder."""
    if name in list_bundled_names():
        return _load_bundled(name)
    if not Path(name).is_dir():
        raise ModelError(
            f"there is no model folder {name!r}, and the bundled models are {', '.join(list_bundled_names())}"
        )
    return _read(Path(name))


@cache
def _load_bundled(name: str) -> Model:
    return _read(BUNDLED / name)


def _read(folder: Path) -> Model:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        version = manifest.pop("format_version")
        if version > FORMAT_VERSION:
            raise ModelError(f"the model in {folder} has format version {version}; upgrade threatsift to use it")
        model = Model(folder=folder, **migrate_manifest(manifest))
    except OSError as error:
        raise ModelError(f"{folder} is not a model folder: {MANIFEST} cannot be read ({error.strerror})") from None
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise ModelError(f"the model in {folder} is damaged: {MANIFEST} is not valid ({error})") from None
    if not all(isinstance(text, str) for text in (model.name, model.detector, model.takes, model.kind)):
        raise model.explain_damage("its name, detector, input and kind must be text")
    if not isinstance(model.threshold, int | float) or not 0 <= model.threshold <= 1:
        raise model.explain_damage("its threshold is not a number from 0 to 1")
    return model


def check_destination(folder: Path) -> None:
    """Refuse a folder that holds more than a model, since saving replaces the whole folder."""
    if folder.exists():
        names = {path.name for path in folder.iterdir()} if folder.is_dir() else {folder.name}
        if names and not (MANIFEST in names and names <= OWN_FILES):
            raise UsageError(f"{folder} exists and holds more than a model; name a new or empty folder")


def save_model(model: Model, files: Mapping[str, bytes]) -> None:
    """Write `model.json` and these files as the model's folder, all or nothing."""
    check_destination(model.folder)
    with write_folder_atomically(model.folder) as draft:
        (draft / MANIFEST).write_text(json.dumps(model.to_record(), indent=1) + "\n", encoding="utf-8")
        for name, content in files.items():
            (draft / name).write_bytes(content)

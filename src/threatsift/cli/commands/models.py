"""`threatsift models`."""

import json
from typing import Annotated, Literal

from typer import Argument, Option

from threatsift.cli import console, options
from threatsift.models.folder import list_bundled_names, load_model
from threatsift.output.wording.cards import build_card, build_catalogue


def models(
    name: Annotated[
        str | None,
        Argument(metavar="[NAME]", autocompletion=list_bundled_names, help="A bundled model or a model folder."),
    ] = None,
    format: Annotated[Literal["table", "json"], Option(help="JSON has all of each model.json.")] = "table",
    config: options.Config = None,
) -> None:
    """List the bundled models, or show one model's card. A card has the model's data, terms and results."""
    loaded = [load_model(each) for each in ([name] if name else list_bundled_names())]
    with console.open_text_output(None) as stream:
        if format == "json":
            records = [model.to_record() for model in loaded]
            stream.write(json.dumps(records[0] if name else records, indent=1) + "\n")
        else:
            (build_card(loaded[0]) if name else build_catalogue(loaded)).print_to(stream)

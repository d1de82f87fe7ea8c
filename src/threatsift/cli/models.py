"""`threatsift models`."""

import sys
from typing import Annotated

from typer import Argument

from threatsift.models.folder import bundled_names, load_model
from threatsift.output.cards import card, catalogue


def models(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="A bundled model or a model folder.")] = None,
) -> None:
    """List the bundled models, or show one model's card: its data, terms and results."""
    document = card(load_model(name)) if name else catalogue([load_model(each) for each in bundled_names()])
    document.print_to(sys.stdout)

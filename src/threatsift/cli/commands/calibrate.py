"""`threatsift calibrate`."""

from typing import Annotated

from typer import Argument, Option

from threatsift.cli import console, options
from threatsift.models.folder import check_destination, load_model, save_model
from threatsift.records.settings import Settings


def calibrate(
    model: options.Model,
    benign: Annotated[list[str], Argument(metavar="BENIGN...", help="Your own inputs, known to hold no threat.")],
    false_alarms: Annotated[
        float,
        Option(metavar="RATE", parser=options.parse_rate, help="Per row, commit, page or host-day, as 0.01 or 1%."),
    ],
    output: options.Folder,
    together: options.Together = False,
    inside: options.Inside = None,
    dialect: options.Dialect = None,
    log_format: options.LogFormat = None,
    date_order: options.DateOrder = None,
    timezone: options.Timezone = None,
    config: options.Config = None,
) -> None:
    """Fit a model's threshold to your own benign data. It writes a new model folder."""
    check_destination(output)
    from threatsift.learning.fitting.calibration import calibrate_model

    read = Settings(
        dialect=dialect,
        date_order=date_order,
        log_format=tuple(log_format or ()),
        timezone=timezone,
        together=together,
        inside=tuple(inside or ()),
    )
    save_model(*calibrate_model(load_model(model), benign, false_alarms, output, read, console.complain))
    console.complain(f"wrote the model to {output}; use it with `scan --model {output}`")

"""`python -m threatsift.learning.bundling DATA [NAME...]`."""

import sys
from importlib import import_module
from pathlib import Path

from threatsift.models.folder import save_model

BUILDERS = {
    "c2": "c2_model:c2",
    "ddos-table": "row_models:ddos_table",
    "ddos-transformer": "row_models:ddos_transformer",
    "intrusion-cic": "row_models:intrusion_cic",
    "intrusion-unsw": "row_models:intrusion_unsw",
    "patch": "text_models:patch",
    "patch-gru": "text_models:patch_gru",
    "page": "text_models:page",
}

data, *names = sys.argv[1:]
for name in names or BUILDERS:
    module, _, function = BUILDERS[name].partition(":")
    model, files = getattr(import_module(f"{__package__}.{module}"), function)(Path(data), print)
    save_model(model, files)
    for result in model.results:
        shown = {key: round(value, 4) for key, value in result["metrics"].items() if isinstance(value, float)}
        print(f"{name}, {result['protocol']}: {shown}", result.get("queue") or result.get("notes", ""), flush=True)

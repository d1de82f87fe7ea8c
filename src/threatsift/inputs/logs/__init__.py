"""Flow logs of other tools, converted into the flow schema. One module per dialect."""

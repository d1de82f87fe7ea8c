"""Lists of indicators, for `--intel`. Each format's reader gives candidates, which `values` turns into entries."""

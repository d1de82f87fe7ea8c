"""`python -m threatsift`."""

from threatsift.cli import main

main()

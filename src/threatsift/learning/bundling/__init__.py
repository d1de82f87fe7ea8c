"""How the bundled models are built from the public data: `make models`. Every build is seeded."""

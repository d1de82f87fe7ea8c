"""One finding for each message: `links` scores its links past `trackers`, and `verdicts` picks the deciding part."""

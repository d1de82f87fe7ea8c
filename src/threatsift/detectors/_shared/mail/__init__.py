"""One finding for each message. `links` scores its links, looking past `trackers`, and `verdicts` picks the deciding part."""

"""Small labelled tables that each detector can learn from. Their text has capitals, as users' tables do."""

import numpy as np
import polars as pl

from tests.synthetic.pages import ORDINARY, PHISHING
from tests.synthetic.tables import cic_table

_TAGS = ("div", "span", "em", "section", "h2", "ul", "nav", "aside", "small", "label")
_WORDS = ("garden", "river", "market", "winter", "paper", "stone", "music", "bread", "cloud", "horse", "light", "table")


def _make_words(random, count, separator=" "):
    return separator.join(random.choice(_WORDS, count))


def _make_letters(random, count):
    return "".join(random.choice(list("bcdfghjklmnpqrstvwxz"), count))


def make_states(rows=300):
    """The text column says most about the label. It has several spellings of "none"."""
    random, label = np.random.default_rng(0), np.arange(rows) % 2
    attacks, others = random.choice(["S0", "REJ", "N/A"], rows), random.choice(["SF", " RSTO", "S1"], rows)
    is_attack = (label == 1) ^ (random.random(rows) < 0.1)
    states = pl.Series(np.where(is_attack, attacks, others)).scatter(np.flatnonzero(is_attack)[::9], None)
    return pl.DataFrame({"size": random.normal(label / 2, 1, rows).round(6), "conn_state": states, "label": label})


def make_names(rows=900):
    random = np.random.default_rng(0)
    names = [_make_letters(random, 15) if at % 3 == 0 else _make_words(random, 4, "").title() for at in range(rows)]
    return pl.DataFrame({"domain": [f"{name}.COM" for name in names], "label": [1, 0, 0] * (rows // 3)})


def make_urls(rows=400):
    urls = [f"https://{('Garden', 'Parcel')[at % 2]}{at * 37}.example/Index" for at in range(rows)]
    return pl.DataFrame({"url": urls, "label": [0, 1] * (rows // 2)})


def make_pages(rows=100):
    random = np.random.default_rng(0)
    pages = []
    for at in range(rows):
        own = " ".join(_make_letters(random, 6).title() for _ in range(60))
        design = "".join(f'<{tag} class="{_make_letters(random, 5)}"></{tag}>' for tag in random.choice(_TAGS, 60))
        pages.append(f"{(ORDINARY, PHISHING)[at % 2]}{design}<p>{own}</p>")
    hosts = [f"site{at}.example" for at in range(rows)]
    return pl.DataFrame({"html": pages, "host": hosts, "label": [0, 1] * (rows // 2)})


def make_commits(rows=200):
    random = np.random.default_rng(0)
    subjects, lines = ("Add an option to {}", "Fix Buffer OVERFLOW in {}"), ("print({});", "if ({} > MAX) return -1;")
    commits = []
    for at in range(rows):
        name = _make_letters(random, 8)
        diff = f"diff --git a/{name}.c b/{name}.c\n--- a/{name}.c\n+++ b/{name}.c\n@@ -1,1 +1,2 @@\n int {name};\n"
        diff += f"+{lines[at % 2].format(name)}\n"
        commits.append((subjects[at % 2].format(_make_words(random, 3)), diff, f"project{at // 20}", at % 2))
    return pl.DataFrame(commits, ["message", "diff", "project", "label"], orient="row")


TABLES = {
    "intrusion": make_states,
    "ddos": lambda: cic_table(200),
    "dns": make_names,
    "url": make_urls,
    "page": make_pages,
    "patch": make_commits,
}

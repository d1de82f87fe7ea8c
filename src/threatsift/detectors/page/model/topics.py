"""What a page talks about, in the languages that phishing uses most. Each topic's weight is learned."""

from threatsift.detectors.page.words import WORDS
from threatsift.names.brands import IMITATED

_BRANDS = [*(brand.key for brand in IMITATED.values() if brand.key in brand.titles), "itunes hotmail office netbank"]
# The words of each topic, between spaces.
TOPICS = {**{name: " ".join(words.split()) for name, words in WORDS["topics"].items()}, "brands": " ".join(_BRANDS)}

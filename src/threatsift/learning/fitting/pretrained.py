"""Pretrained vectors: Word2Vec files, and sentence embeddings, which are downloaded only when asked for."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from threatsift._util.arrays import Array
from threatsift.detectors.page.paper.word_vectors import WordVectors
from threatsift.errors import InputError, UsageError

SENTENCE_MODEL = "Xenova/all-MiniLM-L6-v2"
_MOST_WORDS, _MOST_PIECES = 200_000, 128


def load_word_vectors(named: Path | None, data: Sequence[str]) -> WordVectors:
    """Load the named file, or else one called `word2vec*` in or beside the data."""
    folders = (path if path.is_dir() else path.parent for path in map(Path, data))
    path = named or next((path for folder in folders for path in sorted(folder.glob("word2vec*"))), None)
    if not path:
        raise UsageError("this needs pretrained word vectors; name a Word2Vec file with --vectors")
    try:
        words, vectors = _read_parquet(path) if path.suffix == ".parquet" else _read_gensim(path)
    except (ValueError, EOFError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path} is not a Word2Vec file ({str(error).splitlines()[0][:100]})") from None
    # Files list the commonest spelling first, and that is the one kept.
    firsts = {word.lower(): at for at, word in reversed(list(enumerate(words))) if word.isalpha()}
    kept = sorted(at for word, at in firsts.items() if word not in ENGLISH_STOP_WORDS)
    if not kept:
        raise InputError(f"{path} holds no usable word")
    scales = np.abs(vectors[kept]).max(1).clip(1e-9) / 127
    spelled = np.frombuffer("\n".join(words[at].lower() for at in kept).encode(), np.uint8)
    return WordVectors(
        {"words": spelled, "vectors": (vectors[kept] / scales[:, None]).round().astype(np.int8), "scales": scales}
    )


def _read_parquet(path: Path) -> tuple[list[str], Array]:
    table = pl.read_parquet(path, columns=["word", "scale", "vector"], glob=False)
    return table["word"].to_list(), table["vector"].to_numpy() * table["scale"].to_numpy()[:, None]


def _read_gensim(path: Path) -> tuple[list[str], Array]:
    """Read Word2Vec's text and binary formats. Gensim's own format is a pickle, and is never loaded."""
    from gensim.models import KeyedVectors

    options = {"binary": ".bin" in path.suffixes, "limit": _MOST_WORDS, "unicode_errors": "replace"}
    loaded = KeyedVectors.load_word2vec_format(str(path.absolute()), **options)
    return loaded.index_to_key, loaded.vectors


def embed_sentences(texts: Sequence[str]) -> Array:
    """Return the mean of the model's outputs over each text's first word pieces."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    from threatsift.models.onnx_runtime import Network

    tokenizer = Tokenizer.from_file(hf_hub_download(SENTENCE_MODEL, "tokenizer.json"))
    tokenizer.enable_truncation(_MOST_PIECES)
    tokenizer.no_padding()
    network = Network(Path(hf_hub_download(SENTENCE_MODEL, "onnx/model.onnx")).read_bytes())
    means = {}
    for text in dict.fromkeys(texts):
        pieces = np.array([tokenizer.encode(" ".join(text.split())[:2000]).ids])
        outputs = network.run(input_ids=pieces, attention_mask=np.ones_like(pieces), token_type_ids=0 * pieces)
        means[text] = outputs[0].mean(0)
    return np.array([means[text] for text in texts])

"""Free text as a fixed number of features: TF-IDF, reduced by a truncated SVD."""

import numpy as np
import polars as pl
lazy from sklearn.feature_extraction.text import TfidfVectorizer
lazy from sklearn.utils.extmath import randomized_svd

from labelflip.arrays import Floats, Ints
from labelflip.errors import OptionsError
from labelflip.wording import quote

TEXT_WIDTH = 64
_VOCABULARY = 20_000
_FITTED_TEXTS = 20_000
# Chinese, Japanese and Thai put no spaces between words, so each of their characters is a token.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]|[\u0300-\u036f\u0900-\u0dff])+"


def embed_texts(name: str, texts: pl.Series, train: Ints, seed: int) -> Floats:
    """Up to TEXT_WIDTH numbers for each text, learnt from the training rows alone; NaN for no text."""
    texts = texts.str.normalize("NFC")
    if len(train) > _FITTED_TEXTS:
        train = np.random.default_rng(seed).choice(train, _FITTED_TEXTS, replace=False)
    vectorizer = TfidfVectorizer(token_pattern=_TOKEN, max_features=_VOCABULARY, sublinear_tf=True)
    try:
        weights = vectorizer.fit_transform(texts.gather(train).drop_nulls().to_list())
    except ValueError:
        raise OptionsError(
            "no_words", f"Column {quote(name)} has no words in its training rows. Take it out of text."
        ) from None
    _, strengths, directions = randomized_svd(weights, min(TEXT_WIDTH, *weights.shape), random_state=seed)
    # Directions beyond the rank hold only rounding errors, which standardising would blow up.
    directions = directions[strengths > 1e-6 * strengths[0]]

    distinct = texts.drop_nulls().unique()
    embedded = np.full((len(distinct) + 1, len(directions)), np.nan)
    for start in range(0, len(distinct), _FITTED_TEXTS):
        block = distinct.slice(start, _FITTED_TEXTS).to_list()
        embedded[start : start + len(block)] = vectorizer.transform(block) @ directions.T
    positions = texts.replace_strict(distinct, pl.int_range(len(distinct), eager=True), default=None)
    return embedded.take(positions.fill_null(len(distinct)).to_numpy(), axis=0)

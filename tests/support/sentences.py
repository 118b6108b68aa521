"""Made-up reviews, whose words follow Zipf's law and lean to one class or another."""

import numpy as np
import pandas as pd

WORDS = np.array([a + b + c for a in "bdfgklmnprst" for b in "aeiou" for c in "bdgklmnprstvxz"])


def reviews(count, seed, classes=2):
    leanings = np.random.default_rng(0).normal(scale=0.6, size=(classes, len(WORDS)))
    chances = np.exp(leanings) / np.arange(3, 3 + len(WORDS))
    chances /= chances.sum(1, keepdims=True)
    rng = np.random.default_rng(seed)
    y = rng.integers(classes, size=count)
    texts = [" ".join(rng.choice(WORDS, rng.integers(5, 15), p=chances[each])) for each in y]
    return pd.DataFrame({"review": texts, "y": y})

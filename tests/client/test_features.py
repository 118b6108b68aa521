from types import SimpleNamespace

import numpy as np
import pytest

from fedworth.tables import Column, Rows, Schema
from fedworth_client.node import features


def test_features_go_on_where_they_were_interrupted(monkeypatch):
    given = []

    def doubled(values, device):
        given.append(len(values))
        if len(given) == 2:
            raise KeyboardInterrupt
        return 2 * values

    monkeypatch.setattr(features, "PART", 4)
    backbone = SimpleNamespace(name="doubling", sha256="", size=1, features=doubled)
    schema = Schema((Column("x", "number"),), "y", ("no", "yes"))
    rows, cache = Rows(schema, np.arange(10.0)[:, None], np.zeros(10, int)), features.FeatureCache()
    with pytest.raises(KeyboardInterrupt):
        cache.features(backbone, rows, None)
    for _ in range(2):
        assert (cache.features(backbone, rows, None) == 2 * rows.values).all()
    assert given == [4, 4, 4, 2]

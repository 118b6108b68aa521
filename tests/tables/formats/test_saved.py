import gzip
import random
import zipfile
from contextlib import suppress
from io import BytesIO

import numpy as np
import pandas as pd
import pytest

import fedworth
from fedworth.errors import InputError
from fedworth.tables import conform, infer_schema, read_table
from tests.support.saved import (
    HOSPITALS,
    LABEL,
    WAYS,
    as_workbook,
    clean_heart,
    heart_frame,
    save_hearts_four_ways,
)


@pytest.mark.parametrize("save", WAYS)
@pytest.mark.parametrize("hospital", HOSPITALS)
def test_a_hospitals_file_gives_the_same_rows_however_it_is_saved(hospital, save, shared, tmp_path):
    schema = infer_schema(read_table(clean_heart(shared, "cleveland")), label=LABEL)
    frame = heart_frame(shared, hospital)
    path = save(frame, tmp_path / hospital)
    clean = conform(read_table(clean_heart(shared, hospital)), schema)
    for source in (path, path.read_bytes()):
        rows = conform(read_table(source, name="upload"), schema)
        np.testing.assert_array_equal(rows.values, frame.drop(columns=LABEL))
        np.testing.assert_array_equal(rows.labels, frame[LABEL])
        assert rows.digest() == clean.digest()


def test_four_files_saved_four_ways_have_the_values_of_the_clean_copies(shared, tmp_path):
    clean = fedworth.value([clean_heart(shared, name) for name in HOSPITALS], label=LABEL)
    saved = fedworth.value(list(save_hearts_four_ways(shared, tmp_path).values()), label=LABEL)
    assert list(saved.players) == list(HOSPITALS)
    assert list(saved.values) == list(clean.values)


def damaged(content, chance):
    if chance.random() < 0.2:
        return content[: chance.randrange(len(content))]
    changed = bytearray(content)
    for _ in range(chance.choice([1, 1, 3])):
        changed[chance.randrange(len(changed))] = chance.choice([*b"09A", chance.randrange(256)])
    return bytes(changed)


def damaged_inside(content, chance):
    """A zip's checksums would catch any other damage before the parser met it."""
    with zipfile.ZipFile(BytesIO(content)) as old, zipfile.ZipFile(out := BytesIO(), "w") as new:
        victim = chance.choice(old.namelist())
        for member in old.namelist():
            part = old.read(member)
            new.writestr(member, damaged(part, chance) if member == victim else part)
    return out.getvalue()


@pytest.mark.parametrize("save", WAYS)
def test_a_damaged_file_is_read_or_refused_and_nothing_else(save, tmp_path):
    frame = pd.DataFrame({"age": [63, 41, 57, 49], "mass": [70.5, None, 81, 66], LABEL: [0, 1] * 2})
    path, chance, read = save(frame, tmp_path / "a"), random.Random(0), 0
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    trials = 60 if save is as_workbook else 150
    for trial in range(trials):
        damage = damaged_inside if content.startswith(b"PK") and trial % 2 else damaged
        with suppress(InputError):
            table = read_table(damage(content, chance))
            conform(table, infer_schema(table, label=LABEL))
            read += 1
    assert 0 < read < trials

"""Random tables, written as Parquet, CSV and Hive folders, give the same scores in every form."""

import datetime
import decimal
import os
import random
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from scoring import predict, train, warnings_of

ROWS = 160
SEEDS = range(int(os.environ.get("COPSE_TABLE_SEEDS", "12")))
AWKWARD = [
    *("NA", "None", "null", "nan", "?", "-", "", "007", "7", "7.0", "t", "f", "true", "No"),
    *("2026-01-31", "a,b", 'say "hi"', " padded ", "a/b=c%", "Tromsø", "two\nlines"),
]
EPOCH = datetime.datetime(1970, 1, 1)

# A few values of each type, so that trees can tell all of them apart.
TYPES: dict[str, tuple[pa.DataType, Callable[[random.Random], Any]]] = {
    "small": (pa.int8(), lambda dice: dice.randrange(-128, 128)),
    "huge": (pa.int64(), lambda dice: -(2**62) + dice.randrange(9)),
    "unsigned": (pa.uint64(), lambda dice: 2**64 - 1 - dice.randrange(9)),
    "id": (pa.decimal128(38, 0), lambda dice: decimal.Decimal(10**27 + dice.randrange(9))),
    "money": (pa.decimal128(12, 2), lambda dice: decimal.Decimal(dice.randrange(10**6)) / 100),
    "single": (pa.float32(), lambda dice: dice.uniform(-9, 9)),
    "double": (pa.float64(), lambda dice: dice.uniform(-1, 1) * 10 ** dice.randrange(-9, 9)),
    "flag": (pa.bool_(), lambda dice: dice.random() < 0.5),
    "day": (pa.date32(), lambda dice: datetime.date.fromordinal(dice.randrange(1, 750_000))),
    "at": (
        pa.timestamp("ms"),
        lambda dice: EPOCH + datetime.timedelta(0, dice.randrange(-(9**10), 0)),
    ),
    "zoned": (pa.timestamp("us", "UTC"), lambda dice: dice.randrange(2 * 10**15)),
    "clock": (pa.time32("ms"), lambda dice: dice.randrange(86_400_000)),
    "uuid": (pa.uuid(), lambda dice: dice.randbytes(16)),
    "word": (pa.string(), lambda dice: dice.choice(["Oslo", "Alta", "Moss", "Bodø"])),
    "awkward": (pa.string(), lambda dice: dice.choice(AWKWARD)),
    "strange": (pa.string(), lambda dice: dice.choice(AWKWARD)),
}
AS_CATEGORIES = ["huge", "unsigned", "id"]


def random_table(dice: random.Random) -> pa.Table:
    columns, label = {}, [0.0] * ROWS
    is_empty = [dice.random() < 0.1 for _ in range(ROWS)]
    for name in ["awkward", *dice.sample(sorted(set(TYPES) - {"awkward"}), 6)]:
        kind, draw = TYPES[name]
        values = [*(draw(dice) for _ in range(5)), None]
        cells = [None if empty else dice.choice(values) for empty in is_empty]
        label = [sum + 3 * values.index(cell) for sum, cell in zip(label, cells, strict=True)]
        columns[name] = pa.array(cells, kind)
    return pa.table(columns | {"y": [value + 0.5 for value in label]})


def spelt(column: pa.ChunkedArray) -> list[str | None]:
    if column.type == pa.uuid():
        return [None if cell is None else str(uuid.UUID(str(cell))) for cell in column.to_pylist()]
    return column.cast(pa.string()).to_pylist()


def write_forms(table: pa.Table, name: str, folders: list[str]) -> None:
    """Each row of the folders is a file, under a first folder that keeps them in order."""
    pq.write_table(table, f"{name}.parquet", row_group_size=70)
    text = {key: spelt(table[key]) if key == "uuid" else table[key] for key in table.column_names}
    pyarrow.csv.write_csv(pa.table(text), f"{name}.csv")
    cells = {key: spelt(table[key]) for key in folders}
    for row in range(len(table)):
        path = Path(f"{name}.hive", f"{row:04}")
        for key in folders:
            cell = cells[key][row]
            path /= (
                f"{key}={'__HIVE_DEFAULT_PARTITION__' if cell is None else quote(cell, safe='')}"
            )
        path.mkdir(parents=True)
        pq.write_table(table.drop(folders).slice(row, 1), path / "0.parquet")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_table_scores_alike_in_every_form(seed: int) -> None:
    dice = random.Random(seed)
    table = random_table(dice)
    features = table.column_names[:-1]
    folders = ["awkward", *dice.sample(features[1:], 2)]
    write_forms(table, "all", folders)
    write_forms(table.drop(["y"]), "new", folders)
    forms = ["parquet", "csv", "hive"]
    trained = f"all.{forms[seed % 3]}"
    flags = [word for name in AS_CATEGORIES if name in features for word in ("--categorical", name)]
    if (result := train(trained, *flags, status=None)).status != 0:
        # Mostly numbers or dates and a few words: text cannot say whether those are strays.
        assert not trained.endswith("parquet") and "--categorical" in result.stderr
        named = ",".join({"awkward", "strange"}.intersection(features))
        result = train(trained, *flags, "--categorical", named)
    assert [line for line in warnings_of(result) if "differ only in" not in line] == []

    scores = [predict(f"new.{form}", "--keep", ",".join(features), workers=2) for form in forms]
    wanted = scores[0].output["prediction"].to_pandas()
    error = ((wanted - table["y"].to_pandas()) ** 2).mean() ** 0.5
    assert error == pytest.approx(result.done["metrics"]["train-rmse"], rel=1e-4)
    for scored in scores:
        assert scored.warnings == [] and scored.output["prediction"].to_pylist() == list(wanted)
    for form, scored in zip(forms, scores, strict=True):
        for name in features:
            kept = scored.output[name]
            is_copy = form == "parquet" or (form == "hive" and name not in folders)
            assert kept == table[name] if is_copy else spelt(kept) == spelt(table[name]), name

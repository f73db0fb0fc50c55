"""Filters with or, not, in, is null and brackets, against SQLite."""

import contextlib
import random
import sqlite3

import pandas as pd
import pytest
from cluster import copse
from lake import Delta, read

VALUES = {"n": [1, 2, 3, 4], "x": [-0.5, 0.5, 1.5], "town": ["Alta", "Moss", "Oslo"]}


def random_test(dice: random.Random, depth: int) -> str:
    column = dice.choice(list(VALUES))
    one, other = (repr(dice.choice(VALUES[column])) for _ in range(2))
    if depth == 0 or dice.random() < 0.2:
        comparison = f"{dice.choice(['=', '!=', '<', '<=', '>', '>='])} {one}"
        wordy = [f"in ({one}, {other})", f"NOT IN({one})", "is null", "Is Not Null"]
        return f"{column} {dice.choice([comparison] * 3 + wordy)}"
    form = dice.choice(
        ["{} and {}", "{} or {}", "({}) and ({})", "not ({} OR {})", "not {} and {}"]
    )
    return form.format(random_test(dice, depth - 1), random_test(dice, depth - 1))


@pytest.mark.parametrize("seed", range(3))
def test_random_filters_pass_the_rows_that_sql_does(seed: int) -> None:
    dice = random.Random(seed)
    frame = pd.DataFrame({k: dice.choices([*values, None], k=120) for k, values in VALUES.items()})
    frame = frame.sort_values(["n", "x"]).assign(id=range(120))
    frame.to_parquet("groups", row_group_size=10, index=False)
    frame.to_csv("text", index=False)
    frame.to_parquet("hive", partition_cols=["town"], index=False)
    delta = Delta("table", frame, by=["town"])
    files = frame.groupby(["town", "n"], dropna=False)
    delta.commit(*(delta.add(f"{number}", rows) for number, (_, rows) in enumerate(files)))
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        frame.to_sql("rows", database)
        for where in (random_test(dice, 3) for _ in range(15)):
            wanted = sorted(
                row[0] for row in database.execute(f"select id from rows where {where}")
            )
            for source in ["groups", "text", "hive", delta.folder] if wanted else []:
                assert sorted(read(source, where=where)["id"]) == wanted, (source, where)


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ("not paid = 1", [0]),
        ("not (not paid = 1)", [1, 2]),
        ("not id = 1", [0, 2]),
        ("(net) price > 1", [1, 2]),
        ("days in stock < 3 and price in (usd) >= 2", [1]),
        ("note = a (b)", [0]),
        ("(note = a (b)) or (id = 2)", [0, 2]),
        ("note = c is null", [1]),
        ("note = d)", [2]),
    ],
)
def test_names_and_values_that_look_like_grammar_keep_their_meaning(where: str, ids: list) -> None:
    numbers = dict.fromkeys(
        ["not paid", "(net) price", "days in stock", "price in (usd)"], [1, 2, 3]
    )
    columns = {"id": range(3), "paid": 1, "note": ["a (b)", "c is null", "d)"]}
    pd.DataFrame(columns | numbers).to_parquet("rows")
    assert read("rows", where=where)["id"] == ids


@pytest.mark.parametrize(
    "where", ["a in ()", "a in (1", "a = 1 or", "a is", "not", "(" * 99 + "a is null"]
)
def test_a_malformed_filter_is_refused_at_once(where: str) -> None:
    assert "write COLUMN OP VALUE" in copse("inspect", "absent", "--where", where, status=2).stderr

"""Structs, lists and Spark's vectors as features; Arrow's IPC files; patterns for columns."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from cluster import copse
from lake import Delta, Refused, read
from training import Trainer, table

VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)
SLOTS = {
    "num_attrs": 3,
    "attrs": {"numeric": [{"idx": 0, "name": "age"}], "binary": [{"idx": 2, "name": "is_new"}]},
}


def vectors(rows: np.ndarray) -> pa.Array:
    def vector(number: int, row: np.ndarray) -> dict:
        held = np.flatnonzero(row)
        sparse = {"type": 0, "size": len(row), "indices": held, "values": row[held]}
        return sparse if number % 2 else {"type": 1, "values": row}

    return pa.array([vector(*numbered) for numbered in enumerate(rows)], VECTOR)


def write_ipc(rows: pa.Table, path: str, is_stream: bool = False) -> None:
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    with (pa.ipc.new_stream if is_stream else pa.ipc.new_file)(
        path, rows.schema, options=options
    ) as file:
        file.write_table(rows, max_chunksize=700)


@pytest.mark.parametrize("write", [pq.write_table, write_ipc])
def test_nested_columns_train_and_score_as_their_parts_do(trainer: Trainer, write) -> None:
    frame = table()
    numbers = np.random.default_rng(1).integers(0, 3, (len(frame), 3)) * (1.0 + frame[["y"]].values)
    pairs = [
        None if i % 9 == 0 else [a, None if np.isnan(b) else b]
        for i, a, b in frame[["a", "b"]].itertuples()
    ]
    spark = {"fields": [{"name": "v", "metadata": {"ml_attr": SLOTS}}]}
    columns = {
        "home": pa.array(
            [{"town": t, "at": {"x": x}} for t, x in zip(frame.town, frame.b, strict=True)]
        ),
        "pair": pa.array(pairs),
        "v": vectors(numbers),
        "y": frame.y,
    }
    write(
        pa.table(
            columns, metadata={"org.apache.spark.sql.parquet.row.metadata": json.dumps(spark)}
        ),
        "nested",
    )
    is_kept = frame.index % 9 != 0
    parts = [
        frame.town,
        frame.b,
        frame.a.where(is_kept),
        frame.b.where(is_kept),
        *numbers.T,
        frame.y,
    ]
    names = ["home.town", "home.at.x", "pair.0", "pair.1", "v.age", "v.1", "v.is_new", "y"]
    flat = pd.DataFrame(dict(zip(names, parts, strict=True)))
    plain, trained = trainer.train(trainer.write("flat", flat)), trainer.train(Path("nested"))
    assert trained.booster.feature_names == names[:-1]
    assert trained.booster.get_dump() == plain.booster.get_dump()
    copse(
        "predict", "nested", "--model", trainer.model, "--out", "scores.csv", "--keep", "home.town"
    )
    assert pd.read_csv("scores.csv").prediction.to_numpy() == pytest.approx(
        trained.predict(flat), abs=1e-6
    )
    assert len(read("nested", where="home.town = Oslo and v.age > 0")["y"]) == sum(
        (frame.town == "Oslo") & (numbers[:, 0] > 0)
    )


def test_a_table_s_vectors_have_the_names_in_its_schema() -> None:
    delta = Delta("table", {"id": "long"})
    field = {"name": "v", "type": {"type": "udt"}, "metadata": {"ml_attr": SLOTS}}
    pq.write_table(pa.table({"v": vectors(np.eye(3)[:2])}), file := delta.folder / "part")
    schema = {"metaData": {"schemaString": json.dumps({"fields": [field]})}}
    delta.commit(schema, {"add": {"path": "part", "size": file.stat().st_size}})
    assert read(delta.folder) == {"v.age": [1, 0], "v.1": [0, 1], "v.is_new": [0, 0]}


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (
            pa.array([[1, 2]] * 70 + [[1]] + [[1, 2]] * 29),
            'row 71: column "v" is ragged: it has 1 elements here, and 2',
        ),
        (pa.array([[]] + [[1.0]] * 99), 'row 1: column "v" is ragged'),
        (
            pa.array([{"type": 0, "size": 2, "indices": [2], "values": [1]}] * 100, VECTOR),
            "the index 2 in a vector of 2",
        ),
        (
            pa.array(
                [{"type": 1, "values": [1]}, {"type": 0, "size": 1, "values": [1]}] * 50, VECTOR
            ),
            "row 2: .* malformed",
        ),
    ],
)
def test_bad_lists_are_named_unless_they_are_dropped(
    trainer: Trainer, column: pa.Array, message: str
) -> None:
    pq.write_table(
        pa.Table.from_pandas(table(100)).append_column("v", column), "rows", row_group_size=50
    )
    with pytest.raises(Refused, match=f"rows: .*{message}"):
        read("rows")
    assert trainer.train(Path("rows"), "--drop v").booster.feature_names == ["a", "b", "town"]


def test_a_list_of_another_length_is_not_scored_in_silence(trainer: Trainer) -> None:
    frame = table(200)
    for width in (1, 2, 3):
        frame[["y"]].assign(v=[[a] * width for a in frame.a]).to_parquet(f"{width}.parquet")
    trainer.train(Path("2.parquet"))
    job = ("--model", trainer.model, "--out", "scores.csv")
    assert 'no column "v.1"' in copse("predict", "1.parquet", *job, status=1).stderr
    assert "elements" not in copse("predict", "2.parquet", *job).stderr
    assert '"v" has more elements than the model' in copse("predict", "3.parquet", *job).stderr


@pytest.mark.parametrize("is_stream", [False, True])
def test_arrow_s_files_are_read_once_however_they_are_shared(is_stream: bool) -> None:
    rows = pa.Table.from_pandas(table(20_000).astype({"town": "category"}))
    pq.write_table(rows, "rows.parquet")
    write_ipc(rows, "rows.arrow", is_stream)
    for workers in (1, 2, 7):
        assert read("rows.arrow", workers) == read("rows.parquet")
    Path("rows.arrow").write_bytes(Path("rows.arrow").read_bytes()[:-3000])
    with pytest.raises(Refused, match="rows.arrow"):
        read("rows.arrow")


@pytest.mark.parametrize(
    ("flags", "features"),
    [
        ("--features x_?,a", ["x_1", "x_2", "a"]),
        ("--features *,a", ["b", "town", "x_1", "x_2", "x*", "s.p", "s.q", "a"]),
        ("--features x*", ["x*"]),
        ("--features s,X_[2-9] --valid-where a>1", ["s.p", "s.q", "x_2"]),
        ("--drop x*,s", ["a", "b", "town", "x_1", "x_2"]),
        ("--drop [a-y],*_*,s.*", ["town", "x*"]),
    ],
)
def test_patterns_choose_columns(trainer: Trainer, flags: str, features: list[str]) -> None:
    frame = table(200)
    more = {"x_1": frame.a, "x_2": frame.a, "x*": frame.a, "s": [{"p": a, "q": 1} for a in frame.a]}
    data = trainer.write("data", frame.assign(**more))
    assert trainer.train(data, flags).booster.feature_names == features
    shown = copse("inspect", data, "--label", "y", *flags.split()[:2], "--json").done["columns"]
    assert {column["name"] for column in shown if column["role"] == "feature"} == set(features)


@pytest.mark.parametrize("flag", ["--features", "--drop"])
def test_a_pattern_must_match(trainer: Trainer, flag: str) -> None:
    assert 'no column "z*"' in trainer.refusal(trainer.write("data", table(50)), f"{flag} a,z*")

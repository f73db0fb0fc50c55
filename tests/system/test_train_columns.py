"""How columns become features and classes, and what is refused."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from training import Trainer, table


def test_one_dictionary_over_all_files(trainer: Trainer) -> None:
    def part(*sides: str) -> pd.DataFrame:
        side = np.repeat(sides, 100).astype(object)
        return pd.DataFrame({"side": side, "y": [10.5 * len(name) for name in side]})

    data = trainer.write("data", part("northern", "south"), part("east", "south"))
    run = trainer.train(data, workers=2, rounds=40)
    assert run.worker_rows == [200, 200]
    for sides in [("south",), ("south", "northern"), ("east", "northern", "south")]:
        np.testing.assert_allclose(run.predict(part(*sides)), part(*sides).y, atol=0.01)


def test_names_and_categories_outside_ascii(trainer: Trainer) -> None:
    frame = table().replace({"Oslo": "Tromsø", "Alta": "東京", "Moss": ""})
    frame = frame.rename(columns={"a": 'størrelse "m²"\\'})
    run = trainer.train(trainer.split("data", frame), workers=2)
    assert run.booster.feature_names == list(frame.columns[:3])
    chances = np.where(frame.y, run.predict(frame), 1 - run.predict(frame))
    assert run.done["metrics"]["train-logloss"] == pytest.approx(-np.log(chances).mean(), rel=1e-5)


def test_files_that_differ_harmlessly_give_the_same_model(trainer: Trainer) -> None:
    frame = table(900).assign(n=np.arange(900) % 100, at=pd.date_range("2026-01-01", periods=900))
    frame["a"] = frame.a.astype("float32")
    frame.loc[600:, ["b", "town"]] = None
    clean = trainer.train(trainer.split("clean", frame, 3), workers=2)
    data = trainer.write("messy", frame[:300])
    other = frame[300:600].astype({"a": "float64", "n": "int8", "at": "M8[ms]", "town": "category"})
    other.astype({"y": bool}).iloc[::, ::-1].set_axis(np.arange(300) ** 2).to_parquet(
        data / "part-1"
    )
    last = pa.table(frame[600:].drop(columns="b").astype({"n": float, "at": "M8[s]"}))
    last = last.append_column("b", pa.nulls(300, pa.string()))
    pq.write_table(
        last.cast(last.schema.set(0, last.field(0).with_nullable(False))), data / "part-2"
    )
    assert np.array_equal(trainer.train(data, workers=2).predict(frame), clean.predict(frame))
    assert clean.conversions["kinds"] == {"n": "integer", "at": "time"}


def test_features_drop_and_categorical(trainer: Trainer) -> None:
    frame = table().assign(zip=np.resize([10001, -7, 900], 3000).astype("int32"), tags=[[1]] * 3000)
    frame["y"] = (frame.zip == 900).astype(int)
    data = trainer.split("data", frame)
    assert trainer.train(data, "--features town,a").booster.feature_names == ["town", "a"]
    run = trainer.train(data, "--drop tags,b --categorical zip", workers=2)
    assert run.booster.feature_types == ["float", "c", "c"]
    frame["zip"] = pd.Categorical(frame.zip, pd.Index([900, 10001, -7], dtype="int32"))
    assert np.array_equal(run.predict(frame) > 0.5, frame.y)


@pytest.mark.parametrize(
    ("values", "flags", "objective", "classes"),
    [
        (["no", "yes"], "", "binary:logistic", ["no", "yes"]),
        (["no", "yes"], "--positive no", "binary:logistic", ["yes", "no"]),
        ([-1, 1], "", "binary:logistic", [-1, 1]),
        ([1.0, 2.0], "--positive 1", "binary:logistic", [2, 1]),
        ([False, True], "", "binary:logistic", [False, True]),
        (["b", "a", "c"], "", "multi:softprob", ["a", "b", "c"]),
        ([1, 2, 3], "", "multi:softprob", [1, 2, 3]),
        ([10, 200, 30], "-p objective=multi:softprob", "multi:softprob", [10, 30, 200]),
        ([0, 1, 3], "-p num_class=5", "multi:softprob", [0, 1, 2, 3, 4]),
        ([2**60, 2**60 + 1], "--categorical y", "binary:logistic", [2**60, 2**60 + 1]),
        ([10, 200, 30], "", "reg:squarederror", None),
        ([0.25, 0.75], "-p objective=binary:logistic", "binary:logistic", None),
    ],
)
def test_the_label_decides(
    trainer: Trainer, values: list, flags: str, objective: str, classes: list | None
) -> None:
    frame = pd.DataFrame({"x": np.repeat(range(len(values)), 100), "y": np.repeat(values, 100)})
    run = trainer.train(trainer.split("sorted", frame), flags, workers=2, rounds=30)
    assert run.done["objective"] == objective
    assert run.conversions.get("classes") == classes
    got = run.predict(frame)
    if classes is None:
        np.testing.assert_allclose(got, frame.y, rtol=0.01)
    else:
        chosen = got.argmax(axis=1) if got.ndim == 2 else (got > 0.5).astype(int)
        assert [classes[index] for index in chosen] == frame.y.tolist()


def test_missing_markers(trainer: Trainer) -> None:
    frame = table()
    frame.loc[::7, "town"] = None
    clean = trainer.train(trainer.split("clean", frame))
    marked = trainer.split("marked", frame.fillna({"b": -999, "town": "?"}))
    run = trainer.train(marked, "--missing=-999 --missing ? --missing 0")
    assert np.array_equal(run.predict(frame), clean.predict(frame))
    assert run.conversions["missing"] == ["-999", "?", "0"]


def test_warnings_come_once(trainer: Trainer) -> None:
    frame = table(600).assign(user=[f"u{i}" for i in range(600)], day=20180130 + np.arange(600) % 3)
    lines = trainer.train(trainer.split("data", frame), workers=3).said.splitlines()
    for column, warning in [("user", "like an id"), ("day", "lose digits")]:
        assert [f'column "{column}":' in line for line in lines if warning in line] == [True]


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("y", None, 'column "y": the label is missing'),
        ("a", np.inf, 'column "a": the value is infinite'),
        ("b", -1e39, 'column "b": the value is infinite or too large'),
        ("w", -1, 'column "w": the weight is negative'),
    ],
)
def test_bad_rows_are_named_or_dropped(
    trainer: Trainer, column: str, value: float | None, message: str
) -> None:
    frame = table(400).assign(w=1.0)
    frame.loc[211, [column, "town"]] = [value, "Only here"]
    data = trainer.split("data", frame, 4)
    assert f"part-2.parquet: row 12: {message}" in trainer.refusal(data, "--weight w", workers=2)
    run = trainer.train(data, "--weight w --drop-bad-rows", workers=2)
    assert (run.done["rows"], run.done["dropped_rows"]) == (399, 1)
    assert (
        run.model == trainer.train(trainer.split("clean", frame.drop(211)), "--weight w", 2).model
    )


@pytest.mark.parametrize(
    ("second", "flags", "message"),
    [
        ({}, "--label twon", 'has no column "twon"; did you mean "town"?'),
        ({}, "--drop twon", '--drop: the data has no column "twon"; did you mean "town"?'),
        ({}, "--features a,c", 'has no column "c"'),
        ({}, "--drop a,b,town", "no column is left"),
        ({}, "--max-categories 3", 'column "town": more than 3 different values'),
        ({"town": "Bodø"}, "--max-categories 4", 'column "town" has 5 different values'),
        ({}, "--categorical a", "--categorical needs text or whole numbers"),
        ({}, "--positive 7", '--positive 7 is not a class; label "y" has "0", "1"'),
        ({}, "--label town -p objective=binary:logistic", "needs two classes"),
        ({}, "--label town -p objective=reg:squarederror", 'column "town" holds names'),
        ({}, "--label a -p objective=count:poisson", "count:poisson needs labels of 0 or more"),
        ({"a": "high"}, "", 'part-0.parquet, but text ("high") in'),
        ({"a": pd.Timestamp("2026-01-01")}, "", "part-0.parquet, but time"),
        ({"c": 1}, "", 'part-0.parquet has no column "c", which other files have'),
        ({"a": [["x"]] * 100}, "", 'part-1.parquet: column "a" is nested'),
        ({"town": b"\xff"}, "", "not UTF-8"),
    ],
)
def test_bad_data(trainer: Trainer, second: dict, flags: str, message: str) -> None:
    data = trainer.write("data", table(100), table(100).assign(**second))
    assert message in trainer.refusal(data, flags, workers=2)


def test_bad_files(trainer: Trainer) -> None:
    assert "nowhere" in trainer.refusal(trainer.folder / "nowhere")
    assert "no rows" in trainer.refusal(trainer.write("empty", table(0)))
    assert "one class" in trainer.refusal(trainer.write("same", table(9).assign(y="a")))
    data = trainer.split("data", table(), 2)
    whole = (data / "part-1.parquet").read_bytes()
    for contents, message in [
        (whole[:-100], "the Parquet file is truncated"),
        (whole[:4] + bytes(3000) + whole[3004:], "row group 1 cannot be read"),
        (bytes(range(256)) * 20, ""),
    ]:
        (data / "part-1.parquet").write_bytes(contents)
        assert f"part-1.parquet: {message}" in trainer.refusal(data)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-p max_dept=3", "did you mean max_depth?"),
        ("-p max_depth=deep", "max_depth"),
        ("-p objective=binary:logistc", "did you mean binary:logistic?"),
        ("-p eval_metric=acu", "acu"),
        ("-p n_estimators=5", "use --rounds"),
        ("-p tree_method=exact", "needs hist"),
        ("-p device=cuda:999", "device"),
        ("-p objective=survival:cox", "needs a single worker"),
        ("--group q -p lambdarank_unbiased=True", "needs a single worker"),
        ("-p objective=rank:ndcg", "needs --group"),
        ("--weight y", "named twice"),
    ],
)
def test_bad_parameters_are_found_before_loading(
    trainer: Trainer, flags: str, message: str
) -> None:
    (trainer.folder / "broken").write_text("PAR1, and loading it would fail")
    assert message in trainer.refusal(trainer.folder / "broken", flags, workers=2, status=2)

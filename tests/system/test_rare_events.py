"""Training as for fraud: sampled negatives, rare categories, splits by time, out-of-fold scores."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from training import Trainer, table

SAMPLED = "--sample-negatives 0.1 -p max_depth=2"


def rare_table(rows: int = 60_000, seed: int = 0) -> pd.DataFrame:
    frame = table(rows, seed)
    is_positive = frame.a + np.random.default_rng(seed + 99).logistic(size=rows) > 4
    return frame.assign(y=is_positive.astype(int))


@pytest.mark.parametrize(
    ("classes", "flags"),
    [([0, 1], ""), ([7, 3], "--positive 3"), (["ok", "fraud"], "--positive fraud")],
)
def test_sampling_keeps_the_rate_and_spares_validation(
    trainer: Trainer, classes: list, flags: str
) -> None:
    frame, later = rare_table(), rare_table(20_000, 1)
    data = trainer.split("data", frame.assign(y=np.array(classes)[frame.y]))
    valid = trainer.write("valid", later.assign(y=np.array(classes)[later.y]))
    flags = f"{SAMPLED} {flags} --valid {valid}"
    alone, spread = (trainer.train(data, flags, workers, rounds=20) for workers in (1, 3))
    assert alone.done["rows"] == spread.done["rows"]
    assert alone.done["rows"] == pytest.approx(frame.y.sum() + 0.1 * (1 - frame.y).sum(), rel=0.04)
    assert spread.done["valid_rows"] == len(later)
    predicted = spread.predict(later)
    assert predicted == pytest.approx(alone.predict(later), abs=1e-6)
    assert predicted.mean() == pytest.approx(frame.y.mean(), rel=0.1)
    assert spread.done["metrics"]["valid-logloss"] == pytest.approx(
        metrics.log_loss(later.y, predicted), rel=1e-4
    )


@pytest.mark.parametrize("flags", ["", "-p booster=dart -p rate_drop=0.1", "--cuts exact"])
def test_a_sampled_model_is_continued_at_the_true_rate(trainer: Trainer, flags: str) -> None:
    frame = rare_table()
    data = trainer.write("data", frame[:50_000], frame[50_000:50_100], frame[50_100:])
    whole = trainer.train(data, "--valid-fraction 0.2", rounds=1)
    Path("first.ubj").write_bytes(trainer.train(data, f"{SAMPLED} {flags}").model)
    more = trainer.train(data, f"{SAMPLED} {flags} --valid-fraction 0.2 --init first.ubj", 2, 15)
    assert more.done["valid_rows"] == whole.done["valid_rows"]
    assert more.predict(frame).mean() == pytest.approx(frame.y.mean(), rel=0.15)


@pytest.mark.parametrize("flags", ["--folds 3", "--balance", "--label a", "--label town"])
def test_sampling_is_refused_where_it_would_mislead(trainer: Trainer, flags: str) -> None:
    said = trainer.refusal(trainer.write("data", table(200)), f"{SAMPLED} {flags}", status=2)
    assert "--sample-negatives" in said


@pytest.mark.parametrize("kind", [str, int])
def test_rare_categories_count_as_missing(trainer: Trainer, kind: type) -> None:
    frame, rng = table(40_000), np.random.default_rng(0)
    shops = np.where(
        rng.random(len(frame)) < 0.5, frame.y * 20 + rng.integers(0, 30, len(frame)), frame.index
    )
    frame["shop"] = pd.Series(shops).astype(kind)
    data, flags = trainer.split("data", frame), "--categorical shop"
    assert "--min-category-count" in trainer.refusal(data, flags)
    counts = frame.shop.map(frame.shop.value_counts())
    masked = frame.assign(
        shop=frame.shop.astype("Int64" if kind is int else object).mask(counts < 320)
    )
    trained = trainer.train(data, f"{flags} --min-category-count 320", workers=3)
    assert (
        f"keeps {masked.shop.nunique()} of its {frame.shop.nunique():,} categories" in trained.said
    )
    assert (
        trained.booster.get_dump()
        == trainer.train(trainer.split("masked", masked), flags, 3).booster.get_dump()
    )


@pytest.mark.parametrize(
    ("flags", "blamed"),
    [
        ("--valid-where day>=25", {"day", "at"}),
        ("--valid-where at>2026-01-25 --drop at", set()),
        ("--folds 2 --fold-mode forward --fold-by day", {"at"}),
        ("--valid-where town=Oslo", set()),
        ("--valid-fraction 0.2", set()),
    ],
)
def test_a_split_by_time_warns_of_features_that_are_times(
    trainer: Trainer, flags: str, blamed: set
) -> None:
    frame = table(600).assign(day=lambda rows: rows.index % 30)
    frame["at"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(frame.day, "D")
    events = trainer.train(trainer.write("data", frame), flags).events
    said = [e["message"] for e in events if "also a feature" in e.get("message", "")]
    assert {message.split('"')[1] for message in said} == blamed


@pytest.mark.parametrize(
    ("flags", "out"),
    [
        ("--early-stopping 2", "o.csv"),
        ("--label town -p objective=multi:softmax", "o.parquet"),
        ("--fold-mode forward", "o.csv"),
    ],
)
def test_out_of_fold_predictions_give_the_reported_score(
    trainer: Trainer, flags: str, out: str
) -> None:
    frame, tables = table(), []
    data = trainer.write("data", frame[:2500], frame[2500:])
    for workers in (1, 3):
        done = trainer.train(
            data, f"--folds 3 {flags} --out-of-fold {out}", workers, rounds=25
        ).done
        tables.append(pd.read_csv(out) if out.endswith("csv") else pd.read_parquet(out))
    pd.testing.assert_frame_equal(*(table[["row", "fold"]] for table in tables))
    # The rounding of sums may break a tie between splits, which only held-out rows tell apart.
    one, several = (table.select_dtypes("number").to_numpy() for table in tables)
    assert np.isclose(one, several, atol=1e-5, equal_nan=True).all(axis=1).mean() > 0.998
    held = tables[1]
    assert list(held.row) == list(range(len(frame))) and held.fold.isna().any() == (
        "forward" in flags
    )
    labels, predicted = (
        frame["town" if "town" in flags else "y"],
        held.drop(columns=["row", "fold"]),
    )
    assert list(predicted) == (
        [f"p_{t}" for t in sorted(set(labels))] if "town" in flags else ["prediction"]
    )
    losses = [
        metrics.log_loss(labels[held.fold == k], predicted[held.fold == k]) for k in (1, 2, 3)
    ]
    assert np.mean(losses) == pytest.approx(next(iter(done["metrics"].values())), rel=1e-4)


def test_out_of_fold_replaces_no_input(trainer: Trainer) -> None:
    data = trainer.write("data", table(100))
    assert "would replace" in trainer.refusal(
        data, f"--folds 2 --out-of-fold {data}/part-0.parquet", status=2
    )
    assert "needs --folds" in trainer.refusal(data, "--out-of-fold o.csv", status=2)

"""Objectives, validation and metrics over several workers."""

import functools

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.datasets import dump_svmlight_file
from sklearn.metrics import log_loss, roc_auc_score
from training import XGBOOST, Trainer, as_features, needs_xgboost_3_4, plain_xgboost, table

matrix_of = functools.partial(xgb.DMatrix, enable_categorical=True)
FEATURES = ["a", "b", "town"]


def coarse(rows: int = 3000) -> pd.DataFrame:
    """So few values that every way of choosing bins agrees. Sorted, so that workers differ."""
    frame, rng = table(rows).round(1), np.random.default_rng(1)
    frame["size"] = np.exp(frame.a / 2 + rng.normal(0, 0.3, rows))
    frame["upper"] = np.where(rng.random(rows) < 0.3, np.inf, frame["size"] * 1.5)
    frame["grade"] = np.digitize(frame["size"], [0.7, 1.3])
    frame["w"] = rng.integers(1, 5, rows)
    return frame.sort_values("size", ignore_index=True)


@pytest.mark.parametrize(
    ("objective", "labels", "flags", "info"),
    [
        pytest.param("reg:absoluteerror", "size", "", {}, marks=needs_xgboost_3_4),
        ("reg:gamma", "size", "", {}),
        ("count:poisson", "grade", "", {}),
        ("binary:logistic", "y", "--weight w", {"weight": "w"}),
        ("multi:softprob", "grade", "--weight w -p num_class=3", {"weight": "w"}),
        ("reg:squarederror", "size,grade", "", {}),
        (
            "survival:aft",
            "size",
            "--label-upper upper",
            {"label_lower_bound": "size", "label_upper_bound": "upper"},
        ),
    ],
)
def test_objectives_over_three_workers_are_plain_xgboost(
    trainer: Trainer, objective: str, labels: str, flags: str, info: dict[str, str]
) -> None:
    frame = coarse()
    valid = trainer.write("valid", frame[:50])
    flags += f" --label {labels} --features a,b,town -p objective={objective} --valid {valid}"
    run = trainer.train(trainer.split("data", frame), f"{flags} -p max_depth=3", workers=3)
    params = {"objective": objective, "max_depth": 3, "num_class": 3 * ("multi" in objective)}
    columns = {field: frame[name] for field, name in info.items()}
    plain = plain_xgboost(frame[FEATURES], frame[labels.split(",")], params, **columns)
    np.testing.assert_allclose(run.predict(frame), plain, rtol=1e-4)
    assert all(np.isfinite(value) for value in run.done["metrics"].values())


@pytest.mark.skipif(XGBOOST >= (3, 4), reason="needs `make XGBOOST=3.2 test`")
@pytest.mark.parametrize("param", ["objective=reg:absoluteerror", "quantile_alpha=0.9"])
def test_leaves_that_xgboost_would_average_over_ranks_are_refused(
    trainer: Trainer, param: str
) -> None:
    data, flags = trainer.split("data", coarse()), f"--label size --features a -p {param}"
    assert "needs XGBoost 3.4" in trainer.refusal(data, flags, workers=2, status=2)
    assert trainer.train(data, flags).done["rounds"] > 0


@needs_xgboost_3_4
def test_quantiles_start_from_those_of_all_rows(trainer: Trainer) -> None:
    frame = coarse()
    data, flags = (
        trainer.split("data", frame),
        "--label size --features a -p quantile_alpha=[0.1,0.9]",
    )
    start = trainer.train(data, f"{flags} -p eta=0", workers=3, rounds=1).predict(frame)[0]
    assert start == pytest.approx(frame["size"].quantile([0.1, 0.9]), rel=0.005)
    below = frame[["size"]].to_numpy() < trainer.train(data, flags, 3, rounds=30).predict(frame)
    assert below.mean(axis=0) == pytest.approx([0.1, 0.9], abs=0.03)


def test_base_margin_and_balance(trainer: Trainer) -> None:
    frame = coarse().assign(start=lambda rows: rows.w / 4, y=lambda rows: (rows["size"] > 2.5) * 1)
    flags = "--features a,b,town --base-margin start --balance -p max_depth=3"
    run = trainer.train(trainer.split("data", frame), flags, workers=2)
    weights = len(frame) / 2 / frame.y.map(frame.y.value_counts())
    features = as_features(frame[FEATURES])
    matrix = matrix_of(features, frame.y, weight=weights, base_margin=frame.start)
    plain = xgb.train({"objective": "binary:logistic", "max_depth": 3}, matrix, 5).predict(matrix)
    np.testing.assert_allclose(run.predict(frame, base_margin=frame.start), plain, rtol=1e-4)


def test_auc_is_global_on_rows_sorted_by_label(trainer: Trainer) -> None:
    frame = table(90_000).sort_values("y", ignore_index=True)
    data = trainer.split("data", frame)
    run = trainer.train(data, f"--valid {data} -p eval_metric=aucpr,logloss,auc", 3, rounds=10)
    got, chances = run.done["metrics"], run.predict(frame)
    assert list(got) == ["valid-aucpr", "valid-logloss", "valid-auc"]
    assert got["valid-auc"] == pytest.approx(roc_auc_score(frame.y, chances), abs=1e-6)
    assert got["valid-logloss"] == pytest.approx(log_loss(frame.y, chances), rel=1e-5)
    assert got["valid-aucpr"] == pytest.approx(one_process(run.booster, frame, "aucpr"), abs=1e-5)


def one_process(booster: xgb.Booster, frame: pd.DataFrame, metric: str, **info: object) -> float:
    booster.set_param({"eval_metric": metric, "disable_default_eval_metric": True})
    matrix = matrix_of(as_features(frame[booster.feature_names]), frame.y, **info)
    return float(booster.eval(matrix).rpartition(":")[2])


def test_weighted_auc_of_several_classes(trainer: Trainer) -> None:
    frame = coarse().assign(y=lambda rows: rows.grade)
    flags = "--features a,b,town --weight w -p eval_metric=auc -p eval_metric=aucpr"
    run = trainer.train(trainer.split("data", frame), flags, workers=3)
    for metric in ["auc", "aucpr"]:
        whole = one_process(run.booster, frame, metric, weight=frame.w)
        assert run.done["metrics"][f"train-{metric}"] == pytest.approx(whole, abs=1e-4)


def test_one_early_stop_and_the_best_round_is_saved(trainer: Trainer) -> None:
    small, large = table(10, 1).assign(y=[0, 1] * 5), table(10_000, 2)
    first, last = trainer.write("first", table(50, 3)), trainer.write("last", small, large)
    flags = f"--valid {first} --valid {last} --early-stopping 3"
    run = trainer.train(trainer.split("data", table(600)), flags, workers=3, rounds=200)
    losses = run.history("valid2-logloss")
    best = int(np.argmin(losses))
    assert len(losses) == len(run.history("valid1-logloss")) == best + 4 < 200
    assert run.done["best_round"] == run.booster.best_iteration == best
    assert run.done["rounds"] == run.booster.num_boosted_rounds() == best + 1
    valid = pd.concat([small, large])
    assert log_loss(valid.y, run.predict(valid)) == pytest.approx(losses[best], rel=1e-5)
    assert run.done["metrics"]["valid2-logloss"] == losses[best]


def test_valid_fraction_is_the_same_on_any_workers_and_does_not_leak(trainer: Trainer) -> None:
    data = trainer.split(
        "noise", table(4000).assign(y=np.random.default_rng(5).integers(0, 2, 4000))
    )
    flags = "--valid-fraction 0.25 -p eval_metric=auc -p max_depth=12"
    one, three = (trainer.train(data, flags, workers, rounds=30) for workers in [1, 3])
    assert one.done["rows"] + one.done["valid_rows"] == 4000
    assert one.done["valid_rows"] == three.done["valid_rows"] == pytest.approx(1000, abs=100)
    assert one.history("valid-auc") == pytest.approx(three.history("valid-auc"), abs=1e-6)
    assert one.done["metrics"]["valid-auc"] == pytest.approx(0.5, abs=0.06)


def test_validation_rows_leave_a_worker_that_does_not_train(trainer: Trainer) -> None:
    valid = table(900, 1).assign(extra=[[1]] * 900)
    valid.loc[::9, "town"] = "Unseen"
    run = trainer.train(
        trainer.write("data", table(500)), f"--valid {trainer.split('v', valid)}", 3
    )
    assert (sorted(run.worker_rows), run.done["valid_rows"]) == ([0, 0, 500], 900)
    loss = log_loss(valid.y, run.predict(valid.replace({"town": {"Unseen": None}})))
    assert run.done["metrics"]["valid-logloss"] == pytest.approx(loss, rel=1e-5)
    assert "does not know count as missing" in run.said


def test_bad_validation_sets(trainer: Trainer) -> None:
    frame = table(200).assign(y=lambda rows: np.where(rows.y, ">50K", "<=50K"))
    data = trainer.write("data", frame)
    for name, valid, message in [
        ("dots", frame.assign(y=frame.y + "."), 'has the label "<=50K."'),
        ("short", frame.drop(columns="b"), 'no column "b", which the training data has'),
        ("endless", frame.assign(a=np.inf), 'row 1: column "a": the value is infinite'),
        ("empty", frame[:0], "has no rows"),
    ]:
        assert message in trainer.refusal(data, f"--valid {trainer.write(name, valid)}")


def test_init_continues_on_other_data(trainer: Trainer) -> None:
    def named(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(y=np.where(frame.y, "good", "poor"))

    first = trainer.train(trainer.split("old", named(table())), "--positive good")
    earlier = trainer.model.rename(trainer.folder / "earlier.ubj")
    frame = table(2000, 1).query("town != 'Alta'").iloc[:, ::-1]
    run = trainer.train(
        trainer.split("new", named(frame)), f"--init {earlier}", workers=2, rounds=3
    )
    assert run.done["rounds"] == run.booster.num_boosted_rounds() == 8
    assert run.conversions["classes"] == ["poor", "good"]
    assert np.array_equal(run.predict(frame, iteration_range=(0, 5)), first.predict(frame))
    loss = log_loss(frame.y, run.predict(frame))
    assert run.done["metrics"]["train-logloss"] == pytest.approx(loss, rel=1e-5)
    assert loss < log_loss(frame.y, first.predict(frame))


def test_init_takes_a_model_from_python(trainer: Trainer) -> None:
    frame, earlier = coarse().assign(y=lambda rows: rows.grade), trainer.folder / "earlier.json"
    features = frame[FEATURES].astype({"town": pd.CategoricalDtype(frame.town.unique())})
    params = {"objective": "multi:softprob", "num_class": 3, "max_depth": 3}
    xgb.train(params, matrix_of(features, frame.y), 2).save_model(earlier)
    data = trainer.split("data", frame)
    run = trainer.train(data, f"--init {earlier} -p max_depth=3", workers=2, rounds=2)
    whole = xgb.train(params, matrix_of(features, frame.y), 4).inplace_predict(features)
    np.testing.assert_allclose(run.predict(frame), whole, rtol=1e-4)
    earlier.write_bytes(earlier.read_bytes()[:500])
    assert "not a whole XGBoost model" in trainer.refusal(data, f"--init {earlier}")


@pytest.mark.parametrize("ids", [2**60 + np.arange(50), np.array([f"q{i}" for i in range(50)])])
def test_queries_scattered_over_files_are_whole(trainer: Trainer, ids: np.ndarray) -> None:
    frame = coarse(500).sample(frac=1, random_state=0).assign(y=lambda rows: rows.grade)
    frame = frame.assign(q=np.tile(ids, 10), w=np.tile(1 + np.arange(50) % 3, 10))
    data, flags = trainer.split("data", frame, 4), "--group q --weight w --features a,b,town"
    one, three = (trainer.train(data, f"{flags} -p eval_metric=ndcg", count) for count in [1, 3])
    assert three.done["queries"] == 50
    assert all(rows > 0 and rows % 10 == 0 for rows in three.worker_rows)
    frame = frame.sort_values("q", kind="stable")
    info = {"group": [10] * 50, "weight": frame.w[::10]}
    whole = one_process(three.booster, frame, "ndcg", **info)
    assert three.done["metrics"]["train-ndcg"] == pytest.approx(whole, abs=1e-6)
    plain = plain_xgboost(frame[FEATURES], frame.y, {"objective": "rank:ndcg"}, **info)
    np.testing.assert_allclose(one.predict(frame), plain, atol=1e-5)


def test_few_queries_and_many(trainer: Trainer) -> None:
    data = trainer.split("data", table(600).assign(one=1, each=range(600), ten=np.arange(600) % 60))
    run = trainer.train(data, "--group one --features a", workers=3)
    assert sorted(run.worker_rows) == [0, 0, 600]
    assert "most queries have one row" in trainer.train(data, "--group each --features a").said
    run = trainer.train(data, "--group ten --features a --valid-fraction 0.3", workers=2)
    assert run.done["rows"] == run.done["queries"] * 10 == 600 - run.done["valid_rows"] < 600
    assert "same within a query" in trainer.refusal(data, "--group ten --weight each", workers=2)


@pytest.mark.parametrize("ranking", [False, True])
def test_sparse_rows_stay_sparse(trainer: Trainer, ranking: bool) -> None:
    rng = np.random.default_rng(0)
    x = rng.integers(1, 9, (6000, 40)) * (rng.random((6000, 40)) < 0.2)
    y, queries = (x[:, 3] + x[:, 7] + rng.integers(0, 3, 6000) > 3) * 1, np.arange(6000) // 20
    path = trainer.folder / "data.txt"
    dump_svmlight_file(x, y, str(path), query_id=queries if ranking else None)
    flags = f"--label label --valid {path} -p max_depth=3" + " --group qid" * ranking
    run = trainer.train(path, flags, workers=1 if ranking else 2)
    gappy = pd.DataFrame(np.where(x, x, np.nan))
    params = {"objective": "rank:ndcg" if ranking else "binary:logistic", "max_depth": 3}
    plain = plain_xgboost(gappy, y, params, qid=queries if ranking else None)
    np.testing.assert_allclose(run.booster.inplace_predict(gappy.to_numpy()), plain, atol=1e-5)
    assert run.conversions["sparse"]

"""copse.dask, with XGBoost in one process as the oracle."""

import pickle
import warnings

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import copse
from copse import dask as dxgb


def coarse_rows(rows: int = 1200, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """With so few values, any way of choosing bins gives the same ones."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 12, (rows, 4)).astype("f4")
    return X, X[:, 0] - X[:, 1] * (X[:, 2] > 5) + rng.normal(0, 3, rows)


def spread(array: np.ndarray) -> da.Array:
    return da.from_array(array, (300, *array.shape[1:]))


def assert_same_history(found: dict, expected: dict) -> None:
    assert [(name, list(scores)) for name, scores in found.items()] == [
        (name, list(scores)) for name, scores in expected.items()
    ]
    for name, scores in expected.items():
        for metric, values in scores.items():
            assert found[name][metric] == pytest.approx(values, rel=1e-4)


def test_train_is_xgboost_s_with_functions_and_callbacks(client: copse.Client, capsys) -> None:
    def huber(predt, dtrain):
        miss, weight = predt - dtrain.get_label(), dtrain.get_weight()
        return np.clip(miss, -4, 4) * weight, weight

    def misses(predt, dtrain):
        miss = np.abs(predt - dtrain.get_label())
        return [("largest", miss.max()), ("mean-miss", miss.mean())]

    (X, y), (valid_X, valid_y) = coarse_rows(), coarse_rows(300, 1)
    weight = 1.0 + np.arange(len(y)) % 2

    def arguments(dtrain, dvalid) -> dict:
        return {
            "params": {"max_depth": 5, "eval_metric": ["mae", "rmse"], "nthread": 1},
            "dtrain": dtrain,
            "num_boost_round": 60,
            "evals": [(dtrain, "seen"), (dvalid, "unseen")],
            "obj": huber,
            "custom_metric": misses,
            "early_stopping_rounds": 3,
            "verbose_eval": 5,
            "callbacks": [xgb.callback.LearningRateScheduler(lambda epoch: 0.6 - epoch / 100)],
        }

    history: dict = {}
    local = xgb.DMatrix(X, y, weight=weight, missing=3), xgb.DMatrix(valid_X, valid_y, missing=3)
    expected = xgb.train(**arguments(*local), evals_result=history)
    printed = capsys.readouterr().out
    dtrain = dxgb.DaskQuantileDMatrix(
        client, spread(X), spread(y), weight=spread(weight), missing=3
    )
    dvalid = dxgb.DaskDMatrix(client, spread(valid_X), spread(valid_y), missing=3)
    output = dxgb.train(client, **arguments(dtrain, dvalid))
    assert_same_history(output["history"], history)
    assert len(capsys.readouterr().out.splitlines()) == len(printed.splitlines())
    booster = output["booster"]
    assert booster.best_iteration == expected.best_iteration < booster.num_boosted_rounds() < 60
    found = dxgb.predict(client, output, dvalid)
    assert found.shape == (300,)
    assert found.compute() == pytest.approx(expected.predict(local[1]), abs=1e-4)


def test_predictions_have_xgboost_dask_s_types(client: copse.Client) -> None:
    X, y = coarse_rows()
    frame = pd.DataFrame(X, columns=list("abcd"), index=np.arange(len(X)) * 2)
    frame["d"] = frame.d.astype(int).astype("category")
    labels = pd.Series(np.digitize(y, [-3, 3]), frame.index)
    data = dd.from_pandas(frame, 3)
    matrix = dxgb.DaskDMatrix(client, data, dd.from_pandas(labels, 3), enable_categorical=True)
    output = dxgb.train(client, {"objective": "multi:softprob", "num_class": 3}, matrix, 3)
    booster, local = output["booster"], xgb.DMatrix(frame, enable_categorical=True)
    assert output["history"] == {} and booster.feature_types[-1] == "c"
    for scores in (dxgb.predict(client, output, data), dxgb.inplace_predict(client, booster, data)):
        assert isinstance(scores, dd.DataFrame) and scores.compute().index.equals(frame.index)
        assert np.array_equal(scores.compute(), booster.predict(local))
    shap = dxgb.predict(client, booster, matrix, pred_contribs=True)
    assert shap.shape == (1200, 3, 5)
    assert np.array_equal(shap.compute(), booster.predict(local, pred_contribs=True))
    margins = np.random.default_rng(0).random(len(y)).astype("f4")
    one = dxgb.train(client, {}, dxgb.DaskDMatrix(client, spread(X), spread(y)), 2)["booster"]
    shifted = dxgb.inplace_predict(client, one, spread(X), base_margin=spread(margins))
    assert np.array_equal(shifted.compute(), one.inplace_predict(X, base_margin=margins))
    series = dxgb.predict(client, one, data.astype("f4"), validate_features=False)
    assert isinstance(series, dd.Series) and np.array_equal(
        series.compute(), one.inplace_predict(X)
    )
    more = dxgb.train(client, {}, dxgb.DaskDMatrix(client, spread(X), spread(y)), 2, xgb_model=one)
    assert more["booster"].num_boosted_rounds() == 4


def test_labels_of_another_read_stay_with_their_rows(client: copse.Client) -> None:
    X, y = coarse_rows()
    frame = pd.DataFrame(np.tile(X, 5)).add_prefix("x").assign(y=y)
    dd.from_pandas(frame, 8).to_parquet("rows")
    features, labels = dd.read_parquet("rows").drop(columns="y"), dd.read_parquet("rows")["y"]
    for given in (labels, da.from_array(y, 150)):
        booster = dxgb.train(client, {}, dxgb.DaskDMatrix(client, features, given), 3)["booster"]
        expected = xgb.train({}, xgb.DMatrix(np.tile(X, 5), y), 3).inplace_predict(np.tile(X, 5))
        assert booster.inplace_predict(frame.drop(columns="y")) == pytest.approx(expected, abs=1e-4)


def test_survival_takes_both_bounds(client: copse.Client) -> None:
    X, y = coarse_rows()
    lower = np.exp(y / 9)
    upper = np.where(np.arange(len(y)) % 3, lower, np.inf)
    params = {"objective": "survival:aft", "max_depth": 2}
    bounds = {"label_lower_bound": lower, "label_upper_bound": upper}
    matrix = dxgb.DaskDMatrix(client, spread(X), **{k: spread(v) for k, v in bounds.items()})
    found = dxgb.train(client, params, matrix, 4)["booster"].inplace_predict(X)
    expected = xgb.train(params, xgb.DMatrix(X, **bounds), 4).inplace_predict(X)
    assert found == pytest.approx(expected, rel=1e-4)


def test_what_it_cannot_honour_is_refused_by_name(client: copse.Client) -> None:
    class Peeking(xgb.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            model.save_model("m.json")

    X, y = map(spread, coarse_rows())
    matrix = dxgb.DaskDMatrix(client, X, y)
    refused = {
        "feature_weights": lambda: dxgb.DaskDMatrix(client, X, y, feature_weights=[1] * 4),
        "group": lambda: dxgb.DaskDMatrix(client, X, y, group=[1200]),
        "max_quantile_batches": lambda: dxgb.DaskQuantileDMatrix(client, X, max_quantile_batches=1),
        "coll_cfg": lambda: dxgb.DaskXGBRegressor(coll_cfg=object()).fit(X, y),
        "CommunicatorContext": dxgb.CommunicatorContext,
        "approx": lambda: dxgb.train(client, {"tree_method": "approx"}, matrix),
        "save_model": lambda: dxgb.train(client, {}, matrix, callbacks=[Peeking()]),
        "TrainingCheckPoint": lambda: dxgb.train(
            client, {}, matrix, callbacks=[xgb.callback.TrainingCheckPoint(".")]
        ),
    }
    for name, call in refused.items():
        with pytest.raises(copse.UsageError, match=name):
            call()


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_is_xgboost_s_on_dask_s_data(client: copse.Client, classes: int) -> None:
    X, y = coarse_rows()
    y = np.digitize(y, [0, 4][: classes - 1])
    options = {"n_estimators": 4, "max_depth": 2, "base_score": 0.5}
    expected = xgb.XGBClassifier(**options).fit(X, y, eval_set=[(X, y)], verbose=False)
    model = dxgb.DaskXGBClassifier(**options)
    model.client = client
    data, labels = dd.from_array(X, 400), dd.from_array(y, 400)
    model.fit(data, labels, eval_set=[(data, labels)], verbose=False)
    assert_same_history(model.evals_result(), expected.evals_result())
    model = pickle.loads(pickle.dumps(model))
    assert model.predict_proba(data).compute() == pytest.approx(expected.predict_proba(X), abs=1e-5)
    assert np.array_equal(model.predict(data).compute(), expected.predict(X))
    assert model.apply(data).compute().shape == expected.apply(X).shape


def test_a_ranker_keeps_queries_whole(client: copse.Client) -> None:
    def mean_score(labels, scores):
        return float(np.mean(scores))

    X, y = coarse_rows()
    grades, qid = np.digitize(y, [-2, 2, 6]), np.arange(len(y)) % 40
    order = np.argsort(qid, kind="stable")
    model = dxgb.DaskXGBRanker(n_estimators=3, eval_metric=["ndcg", mean_score])
    data, labels, queries = spread(X), spread(grades), spread(qid)
    model.fit(data, labels, qid=queries, eval_set=[(data, labels)], eval_qid=[queries])
    scored = xgb.DMatrix(X[order], grades[order], qid=qid[order])
    booster, history = model.get_booster(), model.evals_result()["validation_0"]
    assert history["ndcg"][-1] == pytest.approx(
        float(booster.eval(scored).split(":")[-1]), abs=0.02
    )
    assert history["mean_score"][-1] == pytest.approx(booster.predict(scored).mean(), abs=1e-6)


def test_estimators_work_in_pipelines_and_searches(client: copse.Client) -> None:
    X, y = coarse_rows()
    pipeline = make_pipeline(StandardScaler(), dxgb.DaskXGBRegressor(n_estimators=8))
    search = GridSearchCV(pipeline, {"daskxgbregressor__learning_rate": [0.001, 0.3]}, cv=2)
    search.fit(pd.DataFrame(X), y)
    assert list(search.best_params_.values()) == [0.3] and search.best_score_ > 0.5
    with warnings.catch_warnings(action="ignore"):
        forest = dxgb.DaskXGBRFRegressor(n_estimators=5).fit(X, y)
    assert len(forest.get_booster().get_dump()) == 5 and forest.score(X, y) > 0.5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["XGBRegressor", "XGBClassifier"])
def test_estimators_pass_the_checks_that_xgboost_s_own_do(sandbox, name: str) -> None:
    def failures(estimator) -> dict:
        outcomes = check_estimator(estimator, on_fail=None)
        assert len(outcomes) > 40
        return {o["check_name"]: o["exception"] for o in outcomes if o["status"] == "failed"}

    own = failures(getattr(xgb, name)(n_estimators=10, n_jobs=1))
    with copse.Client(threads=1):
        ours = failures(getattr(dxgb, f"Dask{name}")(n_estimators=10, n_jobs=1))
    assert {check: error for check, error in ours.items() if check not in own} == {}

"""The model that training delivers is the one that it reports, and is never lost on the way."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost as xgb
from cluster import Cluster, copse
from store_fixtures import Folder
from test_recovery import Running, kill
from training import Trained, Trainer, table
from web import Reply, Request, refusal

DIVERGING = "-p objective=count:poisson -p eta=8 -p max_delta_step=0"


def noisy(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.integers(0, 100, rows) / 4 for name in "abc"})
    return frame.assign(y=frame.a * 3 + rng.normal(0, 3, rows))


def counts() -> pd.DataFrame:
    frame = noisy(3000, 0)
    return frame.assign(y=np.random.default_rng(0).poisson(np.exp(frame.a / 8)))


def rmse(run: Trained, frame: pd.DataFrame) -> float:
    return float(np.sqrt(np.mean((run.predict(frame) - frame.y) ** 2)))


def kept(run: Trained) -> dict[str, str]:
    return json.loads(run.booster.attr("copse_params"))["params"]


@pytest.mark.parametrize("dropout", ["rate_drop=0.1", "one_drop=1", "rate_drop=0.1 --folds 2"])
def test_dropout_stops_with_the_score_that_is_reported(trainer: Trainer, dropout: str) -> None:
    data, valid = trainer.split("data", noisy(2000, 0)), noisy(1000, 1)
    flags = (
        f"--valid {trainer.write('valid', valid)} --early-stopping 10 -p booster=dart -p {dropout}"
    )
    run = trainer.train(data, f"{flags} --checkpoint kept", workers=2, rounds=200)
    metric = "valid1-rmse" if "folds" in dropout else "valid-rmse"
    assert len(run.history(metric)) == run.done["rounds"] + 10
    assert rmse(run, valid) == pytest.approx(run.done["metrics"][metric], rel=1e-5)
    assert set(run.booster.attributes()) == {
        "best_iteration",
        "best_score",
        "copse",
        "copse_params",
    }
    resumed = trainer.train(data, f"{flags} --checkpoint kept", rounds=200)
    assert (resumed.history(metric), resumed.model) == ([], run.model)


@pytest.mark.parametrize("flags", ["", "--early-stopping 3"])
def test_dropout_on_a_model_of_other_bins_has_the_score_that_is_reported(
    trainer: Trainer, flags: str
) -> None:
    trainer.train(trainer.split("old", noisy(2000, 0)), "-p booster=dart -p rate_drop=0.2")
    data, valid = trainer.split("new", noisy(2000, 1)), noisy(1000, 2)
    flags += f" --init {trainer.model} --valid {trainer.write('valid', valid)} -p max_bin=8"
    run = trainer.train(data, f"{flags} --score-training", workers=2, rounds=20)
    scores = {"train-rmse": rmse(run, noisy(2000, 1)), "valid-rmse": rmse(run, valid)}
    assert run.done["metrics"] == pytest.approx(scores, rel=1e-5)


@pytest.mark.parametrize("metric", ["poisson-nloglik", "mae"])
def test_early_stopping_keeps_the_best_round_of_a_run_that_diverges(
    trainer: Trainer, metric: str
) -> None:
    data = trainer.split("data", counts())
    flags = f"{DIVERGING} -p eval_metric={metric} --valid-fraction 0.2 --early-stopping 8"
    run = trainer.train(data, f"{flags} --checkpoint kept", workers=2, rounds=30)
    scores = run.history(f"valid-{metric}")
    assert scores[-1] is None and "training diverged: after round" in run.said
    assert scores[run.done["best_round"]] == min(score for score in scores if score is not None)
    assert np.isfinite(run.predict(counts())).all()
    assert trainer.train(data, f"{flags} --checkpoint kept", rounds=30).model == run.model


@pytest.mark.parametrize("flags", ["", "-p eval_metric=error", "-p disable_default_eval_metric=1"])
def test_a_model_that_has_diverged_is_not_delivered(trainer: Trainer, flags: str) -> None:
    said = trainer.refusal(trainer.split("data", counts()), f"{DIVERGING} {flags} --rounds 30", 2)
    assert "training diverged: after round" in said


def test_a_metric_without_a_value_is_no_divergence(trainer: Trainer) -> None:
    """mape divides by labels that are 0."""
    data = trainer.split("data", counts())
    flags = "-p objective=reg:squarederror -p eval_metric=mape --valid-fraction 0.2"
    assert trainer.train(data, flags).said.count("valid-mape is not finite in round") == 1
    said = trainer.refusal(data, f"{flags} --early-stopping 3 --rounds 100")
    assert "valid-mape was not finite in any round" in said


def test_init_goes_on_with_the_parameters_of_the_model(trainer: Trainer) -> None:
    frame = noisy(2000, 0)
    data = trainer.split("data", frame)
    flags = '-p monotone_constraints={"b":1} -p eta=0.1 -p max_depth=4 -p eval_metric=mae'
    whole = trainer.train(data, flags, rounds=10)
    trainer.train(data, f"{flags} -p nthread=1 -p verbosity=0")
    trainer.model.rename("first.ubj")
    run = trainer.train(data, "--init first.ubj", workers=2)
    np.testing.assert_allclose(run.predict(frame), whole.predict(frame), rtol=1e-5)
    assert (run.predict(frame.assign(b=frame.b + 3)) >= run.predict(frame)).all()
    told = "--init: eta=0.1, eval_metric=mae, max_depth=4, monotone_constraints=(0,1,0)\n"
    assert told in run.said and kept(run) == kept(whole)

    changed = trainer.train(data, "--init first.ubj -p learning_rate=0 -p eval_metric=rmse")
    assert "eta" not in kept(changed) and list(changed.done["metrics"]) == ["train-rmse"]
    assert len(set(changed.history("train-rmse"))) == 1


def test_a_flag_overrides_a_kept_parameter_of_another_name(trainer: Trainer) -> None:
    data = trainer.split("data", noisy(500, 0))
    trainer.train(data, "-p learning_rate=0.2")
    run = trainer.train(data, f"--init {trainer.model} -p eta=0")
    assert len(set(run.history("train-rmse"))) == 1
    run = trainer.train(data, "-p learning_rate=0.2 -p eta=0")
    assert len(set(run.history("train-rmse"))) == 1


def test_init_says_what_it_cannot_take_from_the_model(trainer: Trainer) -> None:
    data = trainer.split("data", table().assign(w=2))
    booster = trainer.train(data, "--balance --weight w").booster
    said = trainer.train(data, f"--init {trainer.model}").said
    assert "trained with --balance, and" in said and "trained with --weight, and" in said
    booster.set_attr(copse_params=None)
    booster.save_model("plain.ubj")
    assert "does not keep its parameters" in trainer.train(data, "--init plain.ubj").said
    booster.set_attr(copse_params='{"format":1,"params":{"eta":1}}')
    booster.save_model("odd.ubj")
    assert '"copse_params" attribute is damaged' in trainer.refusal(data, "--init odd.ubj")


def test_a_model_does_not_depend_on_the_clock_or_the_job(
    trainer: Trainer, cluster: Cluster
) -> None:
    data = trainer.split("data", table(20_000))
    cluster.add_workers("a")
    first = Running(
        cluster, trainer.model, [data], "--label y -p eta=0.02 -p subsample=0.8"
    ).finish()
    job = Running(cluster, trainer.model, [data], "--label y -p subsample=0.8 -p eta=0.02")
    job.until_checkpoint(1)
    second = job.finish()
    assert second.done["job"] != first.done["job"] and second.model == first.model


def test_training_goes_on_when_a_checkpoint_cannot_be_written(
    trainer: Trainer, cluster: Cluster, tmp_path: Path, monkeypatch
) -> None:
    """The scheduler still gets them, so a lost worker costs no more than usual."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    data, folder = trainer.split("data", table(60_000)), tmp_path / "kept"
    flags = f"--label y -p max_depth=3 --checkpoint {folder}"
    job = Running(cluster.add_workers("a", "b"), trainer.model, [data], flags)
    job.until("round")
    with job.held():
        folder.rename("moved")
        folder.write_text("no folder")
    rounds = job.until_checkpoint(2)
    kill(cluster, "b")
    run = job.finish()
    assert "a checkpoint was not written, and the job goes on" in run.said
    assert run.done["rounds"] == 300
    assert int(re.findall(r"checkpoint of (\d+) rounds", run.said)[0]) >= rounds


def forbid_replacing(bucket: Folder, monkeypatch) -> None:
    """As a role that may create objects and not delete them. It loses even that for late.ubj."""
    for name, value in bucket.env.items():
        monkeypatch.setenv(name, value)
    forward, written = bucket.proxy.answer, set()

    def answer(request: Request) -> Reply:
        if request.method == "PUT" and (
            request.path in written or request.path.endswith("late.ubj")
        ):
            return refusal(403, "AccessDenied")
        if request.method == "PUT":
            written.add(request.path)
        return forward(request)

    bucket.proxy.answer = answer


def test_a_bucket_that_refuses_to_replace_loses_no_model(
    trainer: Trainer, cluster: Cluster, s3: Folder, monkeypatch
) -> None:
    forbid_replacing(s3, monkeypatch)
    line = ["train", trainer.split("data", table()), "--label", "y", "--model", f"{s3.url}/m.ubj"]
    said = copse(*line, "--rounds", 2, "--checkpoint", f"{s3.url}/kept").stderr
    assert said.index("cannot be replaced") < said.index("a checkpoint was not written")
    assert xgb.Booster(model_file=bytearray(s3.get("m.ubj"))).num_boosted_rounds() == 2

    late = ["--model", f"{s3.url}/late.ubj", "--rounds", 3]
    said = cluster.add_workers("a").copse(*line, *late, status=1).stderr
    assert "403" in said and "the scheduler has the model" in said
    cluster.copse("wait", 1, "--model", "rescued.ubj", status=1)
    assert xgb.Booster(model_file="rescued.ubj").num_boosted_rounds() == 3

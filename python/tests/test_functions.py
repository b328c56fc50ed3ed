import math
import time

import foresight
import pandas as pd
import pytest


def validate(functions, **options):
    run = {"models": "roofline", "workloads": "softmax*", "no_hardware": True}
    return foresight.validate("a100", functions=functions, **run, **options)


def results(model):
    return pd.read_csv("results/results.csv").query("model == @model")


def test_a_function_scores_as_the_same_model_does_as_a_program(checkout):
    seen = []

    def bandwidth(case):
        seen.append(case)
        source, target = case.source.parameters, case.target.parameters
        return case.launch.counters["gpu__time_duration.sum"] * source["dram_gbps"] / target["dram_gbps"]

    scores = validate({"it's mine": bandwidth}, model_command={"program": checkout / "scripts/example_model.py"})
    mape = scores[scores.gpu == "a100"].set_index("model").mape_percent
    assert mape["it's mine"] == mape["program"] != mape["roofline"]
    assert sorted(case.launch.workload for case in seen) == sorted(results("program").workload)
    assert {(case.set, case.program, case.target.name) for case in seen} == {("pytorch", "softmax", "a100")}


def test_a_function_may_give_counters_by_name():
    def counting(case):
        return {"time_ns": 1000, "l2_hit_percent": 140 if case.launch.workload == "softmax-20480x1024" else 40}

    with pytest.warns(foresight.ForesightWarning, match="`counting` failed on 3 of .* no `l2_hit_percent` can be"):
        validate({"counting": counting})
    assert set(results("counting").l2_hit_percent.dropna()) == {40}


def test_an_exception_fails_its_case_alone_with_its_message():
    def picky(case):
        if case.launch.workload == "softmax-20480x1024":
            raise NotImplementedError("no “short” rows")
        return 1000, 900, 1100

    with pytest.warns(foresight.ForesightWarning, match="`picky` failed on 3 of .* no “short” rows"):
        validate({"picky": picky, "constant": lambda case: 5})
    rows = results("picky").set_index("status")
    assert rows.note["failed"].tolist() == ["NotImplementedError: no “short” rows"] * 3
    assert rows.loc["ok", ["predicted_ns", "low_ns", "high_ns"]].drop_duplicates().values.tolist() == [
        [1000, 900, 1100]
    ]
    assert set(results("constant").predicted_ns) == {5}


def test_a_result_that_is_no_time_fails_its_case():
    bad = [None, math.nan, -1, "soon", (1, 2), (2, 3, 1)]
    with pytest.warns(foresight.ForesightWarning):
        validate({f"m{index}": lambda case, value=value: value for index, value in enumerate(bad)})
    for index, value in enumerate(bad):
        assert results(f"m{index}").note.str.contains(f"returned {value!r}", regex=False).all()


def test_a_function_needs_a_free_name_and_its_own_keyword():
    with pytest.raises(foresight.InputError, match="another model is called `roofline`"):
        validate({"roofline": lambda case: 1})
    with pytest.raises(TypeError, match="functions="):
        foresight.validate(models=[len])


def test_a_function_past_the_time_limit_fails_the_run():
    with pytest.raises(foresight.RunError, match="model `slow`"):
        validate({"slow": lambda case: time.sleep(1.5) or 1}, model_timeout=1)

"""Gradients and their links on training programs that Paddle has rewritten, against what its backward pass returned."""

from collections import Counter

import pytest

from tests.tools import FULL
from tests.training_recipes import built, drawn_jobs, held_out, plain

FINAL_GRADIENTS = """
    SELECT parameters.program_id, parameters.name, list(gradient.name)
    FROM parameters
    JOIN value_gradients USING (value_id)
    JOIN ssa_values AS gradient ON gradient_value_id = gradient.value_id
    WHERE is_final IS NOT FALSE
    GROUP BY ALL
"""


def judge(repo, jobs):
    """Counts the parameters by how right the answers on them are, and lists those with a wrong one."""
    files = repo.ingest(*(rank["path"] for job in jobs for rank in job.ranks))
    ids = dict(zip(files["path"], files["program_id"], strict=True))
    verdicts = {}
    for program, name, gets_one in repo.rows(
        "SELECT program_id, parameter, gets_gradient FROM parameter_gradients"
    ).rows:
        verdicts.setdefault(program, {})[name] = gets_one
    links = {(program, name): gradients for program, name, gradients in repo.rows(FINAL_GRADIENTS).rows}
    sql = "SELECT program_id, parameter FROM parameter_updates SEMI JOIN unknown_gradient_ops USING (op_id)"
    unlinked, counts, wrong = set(repo.rows(sql).rows), Counter(), []
    for job in jobs:
        for rank in job.ranks:
            program, returned = ids[rank["path"]], rank["gradients"]
            # A rank holds only some of the parameters.
            for name in verdicts[program].keys() | (() if "parallelism" in job.recipe else returned):
                gets_one, linked = verdicts[program].get(name, "no row"), links.get((program, name), [])
                if gets_one is None or (program, name) in unlinked:
                    counts["unknown"] += 1
                elif gets_one == (name in returned) and is_linked_rightly(linked, returned.get(name), job.recipe):
                    counts["right"] += 1
                else:
                    wrong.append((str(job), name, gets_one, linked, returned.get(name)))
    return counts, wrong


def is_linked_rightly(linked, returned, recipe):
    if "double gradient" in recipe["rewrites"]:  # the inner pass has final gradients too
        return returned is None or returned in linked
    # A pipeline renames the gradient of a weight that it casts.
    return [name.removesuffix("@TMP") for name in linked] == [returned] * (returned is not None)


def test_gradients_and_links_are_those_that_paddle_returned(repo):
    counts, wrong = judge(repo, jobs := drawn_jobs())
    print(len(jobs), "jobs,", sum(len(job.ranks) for job in jobs), "programs:", dict(counts))
    assert wrong == [] and counts["unknown"] < 0.02 * counts["right"]
    assert repo.rows("FROM unknown_gradient_ops WHERE reason <> 'no op runs its block'").rows == []
    # The forward ops alone lead to the same answer.
    assert repo.rows("FROM parameter_gradients WHERE gets_gradient AND detail LIKE 'The saved%'").rows == []

    def paths_of(is_flawed):
        return {rank["path"] for job in jobs if is_flawed(job.recipe) for rank in job.ranks}

    errors = repo.audit().query("severity == 'error'")
    # These are fleet's own faults. It gives each stage the weight decay of all stages, and where the first op casts a
    # weight of another shard, it deletes the weight and leaves the cast.
    undefined = errors["rule"] == "undefined-value"
    assert set(errors["path"][undefined]) <= paths_of(
        lambda r: (
            ("pipeline" in r.get("parallelism", "") and r["decay"])
            or ("shard" in r.get("parallelism", "") and "mixed precision" in r["rewrites"])
        )
    )
    assert set(errors["rule"][~undefined]) == {"parameter-without-gradient"}
    assert set(errors["path"][~undefined]) <= paths_of(has_a_trainable_weight_without_gradient)


def has_a_trainable_weight_without_gradient(recipe):
    parts, rewrites = set(recipe["parts"]), recipe["rewrites"]
    return (
        bool({"unused", "detached"} & parts)
        or ("double gradient" in rewrites and recipe["seed"] % 3 == 0)  # the last bias is nothing to the slope
        or ("frozen" in parts and "quantization" in rewrites)  # which makes every weight trainable
    )


def test_rewrites_that_were_held_out(repo):
    counts, wrong = judge(repo, built("2.6.2", [held_out(seed) for seed in range(18 if FULL else 3)]))
    print("held out:", dict(counts), "wrong:", len(wrong))
    assert wrong == [] and counts["right"]


@pytest.fixture(scope="module")
def paths():
    """The first rank's program of some single recipes, by name."""
    fleet = {"ranks": 2, "optimizer": "Adam"}
    recipes = {
        "2.6.2": {
            "fused": plain(parallelism="fused data", **fleet),
            "pipeline": plain(parallelism="pipeline", **fleet),
            "recompute": plain(rewrites=["recompute"]),
            "average": plain(rewrites=["moving average", "gradient merge"], optimizer="Adam"),
            "quantized": plain(rewrites=["quantization"], parts=["convolution", "frozen"]),
        },
        "3.3.1": {"lookahead": plain(rewrites=["lookahead"]), "penalty": plain(rewrites=["double gradient"])},
    }
    return {
        name: job.ranks[0]["path"]
        for version, own in recipes.items()
        for name, job in zip(own, built(version, list(own.values())), strict=True)
    }


def test_an_all_reduce_of_a_buffer_comes_after_all_writes_to_its_parts(repo, paths):
    program = repo.program(paths["fused"])
    for reverse in (False, True):
        types = [op.op_type for op in program.topological_order(reverse=reverse)][:: -1 if reverse else 1]
        before, after = types[: types.index("c_allreduce_sum")], types[types.index("c_allreduce_sum") :]
        assert "matmul_v2_grad" in before and not any(op_type.endswith("_grad") for op_type in after)
        assert "adam" not in before


def test_the_first_stage_of_a_pipeline_starts_from_what_it_sends(repo, paths):
    program = repo.program(paths["pipeline"])
    assert [target.name for target in program.gradients().targets] == ["tanh_0.tmp_0"]
    links = program.gradient_map()
    (received,) = links.gradients("tanh_0.tmp_0")
    assert received.producer.op_type == "recv_v2" and links.forward_op(received.producer).op_type == "tanh"


def test_a_recomputed_op_is_linked_to_the_op_that_it_repeats(repo, paths):
    repeats = repo.program(paths["recompute"]).gradient_map().ops.query("role == 'recompute'")
    assert len(repeats) > 3 and list(repeats["op_type"]) == list(repeats["gradient_op_type"])
    assert repeats["op_id"].is_unique and (repeats["op_id"] < repeats["gradient_op_id"].min()).all()


@pytest.mark.parametrize("name", ["average", "lookahead"])
def test_averages_accumulators_and_slow_weights_are_optimizer_state(repo, paths, name):
    program = repo.program(paths[name])
    roles = dict(repo.rows("SELECT name, role FROM loaded_tensors").rows)
    state = [name for name in roles if any(mark in name for mark in ("_ema_", "@GradientMerge", "_slow_", "lookahead"))]
    assert state and {roles[name] for name in state} == {"optimizer state"}
    assert list(program.gradients().parameters["gets_gradient"]) == [True] * 8
    # Layers of 8 x 8, 8 x 8 and 8 x 4 with biases, and a norm.
    assert repo.rows("SELECT sum(elements) FROM loaded_tensors WHERE is_parameter").rows == [(72 + 72 + 36 + 16,)]


@pytest.mark.parametrize("name", ["average", "lookahead"])
def test_the_backward_pass_has_a_cost(repo, paths, name):
    repo.program(paths[name]).shapes()
    # For a batch of 4, each product runs forward and for each of its factors, apart from the input.
    assert repo.rows("SELECT macs, uncounted_ops FROM costs_of('all')").rows == [(4 * (2 * 64 + 3 * 64 + 3 * 32), 0)]


def test_the_cost_of_a_second_derivative_is_not_guessed(repo, paths):
    repo.program(paths["penalty"]).shapes()
    assert repo.rows("SELECT macs, uncounted_types FROM costs_of('all')").rows == [(None, ["pd_op.matmul_double_grad"])]


def test_a_quantized_program_has_one_loss_and_its_backward_pass_decides(repo, paths):
    program = repo.program(paths["quantized"])
    gradients = program.gradients()
    assert [target.name for target in gradients.targets] == ["mean_0.tmp_0"]
    reasons = gradients.parameters.set_index("parameter")["reason"].dropna().to_dict()
    assert reasons == {
        "batch_norm2d_0.w_1": "frozen",
        "batch_norm2d_0.w_2": "frozen",
        "linear_2.w_0": "not in the backward pass",  # quantization has cleared its flag
    }
    # Another question than the one that the backward pass was built for gets the prediction.
    assert program.gradients(sources="linear_2.w_0").why("linear_2.w_0") == "It gets a gradient."

"""The category and the side effect of each kind of op, which Paddle declares only in part."""

from __future__ import annotations

import re

from scripts.catalog.op_kinds import split_gradient_suffix

# Kernels for sparse tensors and selected rows are ops of their own in PIR, and play their plain op's role.
VARIANT_SUFFIX = re.compile(r"(_sp|_sr|_dense_param_sparse_grad|_sparse_param_sparse_grad)$")

# Each word is a pattern that a whole kind must match.
CATEGORIES = {
    "input": "feed",
    "output": "fetch shadow_output",
    "parameter": "parameter",
    "constant": """
        constant full full_int_array assign_value zeros ones eye tril_indices triu_indices fill_constant_p
    """,
    "branch": "if",
    "loop": "while recurrent",
    "call": "pylayer run_program cuda_graph group",
    "terminator": "yield",
    "pack": "combine",
    "unpack": "unpack unpack_one",
    "stack": "stack_create tuple_push tuple_pop has_elements",
    "optimizer": """
        adadelta adagrad adam adamax adamw asgd average_accumulates decayed_adagrad dgc_momentum
        distributed_fused_lamb distributed_fused_lamb_init dpsgd ftrl fused_adam lamb lars_momentum
        merged_adam merged_momentum momentum nadam proximal_gd radam rmsprop rprop sgd sparse_momentum
    """,
    "collective": """
        all_gather all_reduce all_to_all barrier broadcast reduce reduce_scatter c_allreduce_.* c_reduce_.*
        c_comm_init.* comm_init_all c_gen_.*_id gen_.*_id c_concat c_scatter c_softmax_with_.* c_wait_.*
        sync_calc_stream sync_comm_stream dist_concat global_gather global_scatter mp_allreduce_sum
        partial_allgather
    """,
    "network": """
        send send_v2 recv_v2 p_send.* p_recv.* partial_send partial_recv send_and_recv send_barrier
        fetch_barrier (heter_)?listen_and_serv distributed_lookup_table distributed_push_sparse
        pull_.*sparse.* push_.*sparse.* push_dense
    """,
    "reader": "read create_.*_reader enqueue dequeue queue_generator",
    "file": "save save_combine load load_combine read_file",
    "callback": "py_func",
    "debug": "print assert accuracy_check check_numerics (en|dis)able_check_model_nan_inf",
    "metric": "accuracy auc chunk_eval detection_map positive_negative_pair precision_recall",
    "quantize": "quantize_linear dequantize_linear",
    "fake_quantize": "fake_.*quantize.*",
    "observer": "moving_average_abs_max_scale",
}

IO_CATEGORIES = {"collective", "network", "reader", "file", "callback", "debug"}

# Effects that do not follow from the category. An op that can apply dropout counts as random.
EFFECTS = {
    "state": """
        set_parameter update_loss_scaling delete_var copy_cross_scope share_var nop ap_trivial_fusion_.*
        fused_linear_param_grad_add
    """,
    "random": """
        bernoulli bernoulli_p binomial class_center_sample dirichlet dropout dropout_nd exponential
        fused_dropout_add fused_bias_dropout_residual_layer_norm fused_attention fused_feedforward gaussian
        gaussian_inplace generate_proposal_labels graph_khop_sampler
        graph_sample_neighbors gumbel_softmax multinomial nce poisson randint random random_routing
        randperm rpn_target_assign rrelu sampling_id seed shuffle_batch standard_gamma tdm_sampler
        top_p_sampling truncated_gaussian_random uniform uniform_inplace uniform_random_batch_size_like
        uniform_random_p weighted_sample_neighbors fractional_max_pool.d pyramid_hash rnn cudnn_lstm
        flash_attn(_qkvpacked|_unpadded|_varlen_qkvpacked)? flashmask_attention fused_dot_product_attention
        fused_multi_transformer.* memory_efficient_attention
    """,
}


def find_label(table: dict[str, str], kind: str) -> str | None:
    plain_kind = VARIANT_SUFFIX.sub("", kind)
    for label, patterns in table.items():
        if re.fullmatch("|".join(patterns.split()), plain_kind):
            return label
    return None


def category_of(kind: str) -> str | None:
    """None stands for `compute`."""
    if split_gradient_suffix(VARIANT_SUFFIX.sub("", kind))[1]:
        return "gradient"
    return find_label(CATEGORIES, kind)


def effect_of(kind: str) -> str | None:
    category = category_of(kind)
    if category in IO_CATEGORIES:
        return "io"
    return "state" if category == "optimizer" else find_label(EFFECTS, kind)

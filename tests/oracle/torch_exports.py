"""Small random models of real architectures, exported to ONNX by both of torch's exporters. It runs in torch's venv.

FOLDER/NAME.EXPORTER.BATCH.onnx has open dimensions if BATCH is `open`, and else was traced at that batch and fixed.
FOLDER/NAME.macs.json has torch's own count for the sizes that it names.
"""

import json
from pathlib import Path

import torch
import transformers as hf
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

SIZES = {"length": 7, "past": 5, "target": 3, "h": 64, "w": 96}
SMALL = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 48}
BOTH_WAYS = {
    "d_model": 32, "encoder_layers": 1, "decoder_layers": 1, "encoder_attention_heads": 4,
    "decoder_attention_heads": 4, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48,
}  # fmt: skip


class Call(nn.Module):
    def __init__(self, step, *parts):
        super().__init__()
        self.step, self.parts = step, nn.ModuleList(parts)

    def forward(self, *inputs):
        return self.step(*self.parts, *inputs)


def _with_cache(model, tokens, keys, values):
    cache = hf.DynamicCache()
    cache.update(keys, values, 0)
    out = model(tokens, past_key_values=cache, use_cache=True)
    return out.logits, out.past_key_values.layers[0].keys, out.past_key_values.layers[0].values


def _u_net(first, second, middle, up, head, x):
    top = first(x).relu()
    low = second(nn.functional.max_pool2d(top, 2)).relu()
    bottom = middle(nn.functional.max_pool2d(low, 2)).relu()
    joined = torch.cat([nn.functional.interpolate(bottom, scale_factor=2.0), low], 1)
    return head(torch.cat([up(joined), top], 1))


def models():
    """By name, how to build it, and the dimensions of each input. Those whose name ends in `ids` are integers."""
    image, tokens, cache = ["batch", 3, "h", "w"], ["batch", "length"], ["batch", 4, "past", 8]
    stages = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1], out_features=["stage2"])
    whisper = {"num_mel_bins": 8, "max_source_positions": 10, "vocab_size": 50, "pad_token_id": 0, **BOTH_WAYS}
    conv = lambda a, b, stride=1: nn.Conv2d(a, b, 3, stride, 1)  # noqa: E731
    return {
        "bert": (
            lambda: Call(
                lambda m, ids, mask: m(ids, mask)[0], hf.BertModel(hf.BertConfig(vocab_size=50, **SMALL), False)
            ),
            {"ids": tokens, "mask_ids": tokens},
        ),
        "gpt2": (
            lambda: Call(_with_cache, hf.GPT2LMHeadModel(hf.GPT2Config(vocab_size=50, n_embd=32, n_layer=1, n_head=4))),
            {"ids": tokens, "keys": cache, "values": cache},
        ),
        "llama": (
            lambda: Call(
                lambda m, ids: m(ids, use_cache=False)[0],
                hf.LlamaModel(hf.LlamaConfig(vocab_size=50, num_key_value_heads=2, **SMALL)),
            ),
            {"ids": tokens},
        ),
        "t5": (
            lambda: Call(
                lambda m, ids, target: m(ids, decoder_input_ids=target, use_cache=False)[0],
                hf.T5Model(hf.T5Config(vocab_size=50, d_model=32, d_kv=8, d_ff=48, num_layers=1, num_heads=4)),
            ),
            {"ids": tokens, "target_ids": ["batch", "target"]},
        ),
        "vit": (
            lambda: Call(lambda m, x: m(x)[0], hf.ViTModel(hf.ViTConfig(image_size=32, patch_size=8, **SMALL), False)),
            {"x": ["batch", 3, 32, 32]},
        ),
        "whisper": (
            lambda: Call(
                lambda m, x, ids: m(x, decoder_input_ids=ids, use_cache=False)[0],
                hf.WhisperModel(hf.WhisperConfig(**whisper)),
            ),
            {"x": ["batch", 8, 20], "ids": tokens},
        ),
        "detr": (
            lambda: Call(
                lambda m, x: m(x)[0], hf.DetrModel(hf.DetrConfig(backbone_config=stages, num_queries=5, **BOTH_WAYS))
            ),
            {"x": image},
        ),
        "lstm": (
            lambda: Call(
                lambda embed, cells, head, ids: head(cells(embed(ids))[0][:, -1]),
                *(nn.Embedding(50, 8), nn.LSTM(8, 12, 2, batch_first=True, bidirectional=True), nn.Linear(24, 3)),
            ),
            {"ids": tokens},
        ),
        "u_net": (
            lambda: Call(_u_net, conv(3, 4), conv(4, 8), conv(8, 8), nn.ConvTranspose2d(16, 4, 2, 2), conv(8, 2)),
            {"x": image},
        ),
        "resnet": (lambda: Call(lambda m, x: m(x), _resnet()), {"x": image}),
        "mobilenet": (
            lambda: Call(
                lambda m, x: m(x)[1], hf.MobileNetV2Model(hf.MobileNetV2Config(depth_multiplier=0.25, tf_padding=False))
            ),
            {"x": image},
        ),
        "convnext": (
            lambda: Call(
                lambda m, x: m(x)[1],
                hf.ConvNextModel(hf.ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1])),
            ),
            {"x": image},
        ),
    }


def _resnet():
    config = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16, 32], depths=[2, 2, 2], layer_type="basic")
    return Call(lambda m, x: m(x).logits, hf.ResNetForImageClassification(config))


def _sample(inputs, batch):
    shapes = {name: [(SIZES | {"batch": batch}).get(dim, dim) for dim in dims] for name, dims in inputs.items()}
    return {n: torch.ones(s, dtype=torch.int64) if n.endswith("ids") else torch.randn(s) for n, s in shapes.items()}


def _export(model, inputs, exporter, batch, path):
    sample = _sample(inputs, 2 if batch == "open" else batch)
    axes = {name: {k: dim for k, dim in enumerate(dims) if isinstance(dim, str)} for name, dims in inputs.items()}
    options = {"dynamic_shapes": (tuple(axes.values()),)} if exporter == "dynamo" else {"dynamic_axes": axes}
    torch.onnx.export(
        model, tuple(sample.values()), path, input_names=list(inputs), dynamo=exporter == "dynamo", opset_version=18,
        external_data=False, verbose=False, **(options if batch == "open" else {}),
    )  # fmt: skip


def export(folder, only=None):
    folder = Path(folder)
    for name, (build, inputs) in models().items():
        if only not in (None, name):
            continue
        torch.manual_seed(0)
        model, sample = build().eval(), _sample(inputs, 2)
        # The counter misses the fused kernels of attention and of recurrent cells.
        with (
            sdpa_kernel(SDPBackend.MATH),
            torch.backends.mkldnn.flags(enabled=False),
            FlopCounterMode(display=False) as counter,
        ):
            model(*sample.values())
        counted = {"inputs": {n: list(t.shape) for n, t in sample.items()}, "macs": counter.get_total_flops() // 2}
        (folder / f"{name}.macs.json").write_text(json.dumps(counted))
        for exporter, batch in (("script", "open"), ("dynamo", "open"), ("script", 1), ("dynamo", 2)):
            if not (path := folder / f"{name}.{exporter}.{batch}.onnx").exists():
                try:
                    _export(model, inputs, exporter, batch, path)
                except Exception as error:
                    print(f"torch cannot export {path.name}: {str(error)[:300]}")

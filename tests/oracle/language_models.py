"""One small random Llama in the forms that people deploy. It runs in torch's venv.

FOLDER/MAKER_PRECISION/model.onnx is made by torch's exporter or by onnxruntime-genai's builder, in float, int8 or int4.
"""

import runpy
import sys
from pathlib import Path
from unittest.mock import patch

import onnx
import onnxruntime_genai
import torch
import transformers as hf
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from tokenizers import Tokenizer, models

from tests.oracle.torch_exports import Call

CONFIG = {
    "vocab_size": 96, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4,
    "num_key_value_heads": 2, "max_position_embeddings": 256, "tie_word_embeddings": False,
}  # fmt: skip


def export(folder):
    """Writes the forms, and returns the number of parameters that torch counts."""
    folder = Path(folder)
    torch.manual_seed(0)
    model = hf.LlamaForCausalLM(hf.LlamaConfig(**CONFIG)).eval()
    for parameter in model.parameters():  # or an exporter would store the equal scales of the norms once
        parameter.data += torch.randn_like(parameter) / 50
    _from_torch(model, folder)
    _from_the_builder(model, folder)
    return sum(parameter.numel() for parameter in model.parameters())


def _with_cache(model, input_ids, attention_mask, *past):
    cache = hf.DynamicCache()
    for layer in range(len(past) // 2):
        cache.update(*past[2 * layer : 2 * layer + 2], layer)
    out = model(input_ids, attention_mask=attention_mask, past_key_values=cache, use_cache=True)
    return out.logits, *(part for layer in out.past_key_values.layers for part in (layer.keys, layer.values))


def _from_torch(model, folder):
    paths = {precision: folder / f"torch_{precision}" / "model.onnx" for precision in ("float", "int8", "int4")}
    for path in paths.values():
        path.parent.mkdir(exist_ok=True)
    caches = [f"past_key_values.{layer}.{part}" for layer in range(2) for part in ("key", "value")]
    axes = {"input_ids": {1: "sequence_length"}, "attention_mask": {1: "total_sequence_length"}}
    axes |= {name: {2: "past_sequence_length"} for name in caches}
    sample = torch.ones(2, 3).long(), torch.ones(2, 8).long(), *(torch.randn(2, 2, 5, 16) for _ in caches)
    torch.onnx.export(
        Call(_with_cache, model), sample, paths["float"], input_names=list(axes), dynamo=False, opset_version=18,
        dynamic_axes={name: {0: "batch_size"} | open_axes for name, open_axes in axes.items()},
    )  # fmt: skip
    quantize_dynamic(paths["float"], paths["int8"])
    (quantizer := MatMulNBitsQuantizer(onnx.load(paths["float"]), block_size=32)).process()
    onnx.save(quantizer.model.model, paths["int4"])


def _from_the_builder(model, folder):
    model.save_pretrained(source := folder / "source")
    words = Tokenizer(models.WordLevel({"?": 0}, unk_token="?"))
    hf.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(source)
    script = Path(onnxruntime_genai.__file__).with_name("models") / "builder.py"
    sys.path.insert(0, str(script.parent))
    for name, precision, options in (
        ("float", "fp32", []),
        ("int8", "int8", []),
        ("int4", "int4", ["op_types_to_quantize=MatMul/Gather"]),
    ):
        arguments = [
            "-i",
            source,
            "-o",
            folder / f"builder_{name}",
            "-p",
            precision,
            "-e",
            "cpu",
            "-c",
            folder / "cache",
        ]
        with patch("sys.argv", ["builder", *map(str, arguments), "--extra_options", "hf_token=false", *options]):
            runpy.run_path(str(script), run_name="__main__")

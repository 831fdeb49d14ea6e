"""Training steps in torch: real architectures, planted mistakes, and the other things that a trace must see."""

import copy
import linecache
import warnings
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import torch
import transformers as hf
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from analyzer import Repository, assert_learns
from tests.oracle.torch_exports import BOTH_WAYS, SMALL

warnings.simplefilter("ignore")


def _llama_with_lora():
    import peft

    config = hf.LlamaConfig(vocab_size=50, num_key_value_heads=2, use_cache=False, **SMALL)
    return peft.get_peft_model(hf.LlamaForCausalLM(config), peft.LoraConfig(r=2, init_lora_weights=False))


def architecture(name):
    """A small random model, its inputs by name, and labels."""
    torch.manual_seed(0)
    ids, images, classes = torch.randint(3, 50, (2, 7)), torch.randn(2, 3, 32, 32), torch.tensor([0, 1])
    mask = (torch.arange(7) < torch.tensor([[7], [4]])).long()
    text = {"input_ids": ids, "attention_mask": mask}
    t5 = {"d_model": 32, "d_kv": 8, "d_ff": 48, "num_layers": 1, "num_heads": 4, "decoder_start_token_id": 0}
    whisper = {
        "num_mel_bins": 8,
        "max_source_positions": 10,
        "pad_token_id": 0,
        "decoder_start_token_id": 1,
        **BOTH_WAYS,
    }
    words = {"vocab_size": 50, "use_cache": False}
    build, inputs, labels = {
        "bert": (lambda: hf.BertForSequenceClassification(hf.BertConfig(**words, **SMALL)), text, classes),
        "gpt2": (lambda: hf.GPT2LMHeadModel(hf.GPT2Config(n_embd=32, n_layer=2, n_head=4, **words)), text, ids),
        "t5": (
            lambda: hf.T5ForConditionalGeneration(hf.T5Config(attn_implementation="eager", **words, **t5)),
            text | {"decoder_input_ids": ids},
            ids,
        ),
        "vit": (
            lambda: hf.ViTForImageClassification(hf.ViTConfig(image_size=32, patch_size=8, **SMALL)),
            {"pixel_values": images},
            classes,
        ),
        "whisper": (
            lambda: hf.WhisperForConditionalGeneration(hf.WhisperConfig(**words, **whisper)),
            {"input_features": torch.randn(2, 8, 20), "decoder_input_ids": ids, "decoder_attention_mask": mask},
            ids,
        ),
        "llama": (_llama_with_lora, text, ids),
        "resnet": (
            lambda: hf.ResNetForImageClassification(
                hf.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 2])
            ),
            {"pixel_values": images},
            classes,
        ),
    }[name]
    return build().train(), inputs, labels


def line_at(source):
    file, _, number = (source or ":0").rpartition(":")
    return linecache.getline(file, int(number)).strip()


def _findings(repo, *names):
    """By trace, the rule, the line of code and the message of each finding that is more than a note."""
    found = {name: [] for name in names}
    for row in repo.audit(*names).query("severity != 'note'").fillna({"source": ":0"}).itertuples():
        found[row.program].append([row.rule, line_at(row.source), row.message])
    return found


_UNKNOWN_ON_PATH = "SELECT ops.op_type FROM gradient_path_of([?]) JOIN ops USING (op_id) WHERE ops.category = 'unknown'"


def sound_steps(name):
    """What is said of two steps, each of two passes with a scaler and clipping, and of one step with checkpoints."""
    (model, inputs, labels), found = architecture(name), {}
    twin = copy.deepcopy(model)

    def steps(model):
        torch.manual_seed(1)
        optimizer, scaler = torch.optim.AdamW(model.parameters(), 1e-3), torch.amp.GradScaler("cpu")
        for _ in range(2):
            for _ in range(2):
                scaler.scale(model(**inputs, labels=labels).loss / 2).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()
            optimizer.zero_grad()

    steps(twin)
    with Repository(":memory:") as repo:
        with repo.trace("steps", model) as trace:
            steps(model)
        found["is_same"] = all(map(torch.equal, model.parameters(), twin.parameters()))
        with suppress(ValueError):  # a ResNet has no checkpoints
            model.gradient_checkpointing_enable({"use_reentrant": name != "llama"})
        with repo.trace("checkpointed", model) as other, torch.autocast("cpu"):
            model(**inputs, labels=labels).loss.backward()
        found["findings"] = [*chain(*_findings(repo, "steps", "checkpointed").values())]
        found["unknown"] = repo.rows(_UNKNOWN_ON_PATH.replace("?", str(trace.program.program_id))).rows
        found["all_learn"] = bool(
            other.program.gradients().parameters.query("reason != 'frozen' or reason != reason")["gets_gradient"].all()
        )
        with repo.trace("forward", twin.eval()) as forward:
            forward.output(twin(**inputs).logits)
        with FlopCounterMode(display=False) as counter, nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
            twin(**inputs)
        found["macs"] = [int(repo.cost(forward.program)["macs"].iloc[0]), counter.get_total_flops() // 2]
        found["has_picture"] = "linear" in forward.program.draw().dot or name in ("gpt2", "resnet")
    return found


def step_with_a_cut(db):
    """Stores the trace `step`, and returns the norm of each layer's gradients."""
    layers = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 2))
    with Repository(db) as repo, repo.trace("step", layers):
        layers[1:](layers[0](torch.randn(3, 4)).detach()).square().sum().backward()
    return {str(k): float(nn.utils.get_total_norm([each.grad for each in layers[k].parameters()])) for k in (1, 2)}


def unused_pooler():
    model, (_, inputs, _) = hf.BertModel(hf.BertConfig(vocab_size=50, **SMALL)), architecture("bert")
    try:
        with assert_learns(model, ignore="*.key.bias"):
            model(**inputs).last_hidden_state[:, 0, 0].sum().backward()
    except AssertionError as error:
        return str(error)


def _small(name):
    """A model with a batch norm and a dropout, which gives three numbers for each sample, and its input."""
    head = [nn.BatchNorm1d(16), nn.ReLU(inplace=True), nn.Dropout(0.2), nn.Linear(16, 3)]
    if name == "convolutional":
        return nn.Sequential(nn.Conv2d(3, 4, 3), nn.AdaptiveMaxPool2d(2), nn.Flatten(), *head), torch.randn(6, 3, 8, 8)
    if name == "attentive":
        layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
        return nn.Sequential(nn.Embedding(9, 8), layer, nn.Flatten(), *head), torch.randint(9, (6, 2))
    return nn.Sequential(nn.Linear(5, 16), nn.GELU(), *head), torch.randn(6, 5)


class _WithList(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model, self.extra = model, [nn.Linear(3, 3)]

    def forward(self, x):
        return self.extra[0](self.model(x))  # parameter-not-optimized


def _step(mistake, model, x):
    """Two training steps with one mistake. The line that a rule should name ends in that rule."""
    labels, loss_of = torch.arange(6) % 3, functional.cross_entropy
    optimizer, state = torch.optim.SGD(model.parameters(), 0.01), torch.zeros(6, 3)
    for step in range(2):
        if mistake == "detach":
            y = model[-1](model[:-1](x).detach())  # parameter-without-gradient
        elif mistake == "no_grad":
            with torch.no_grad():
                hidden = model[:-1](x)  # parameter-without-gradient
            y = model[-1](hidden)
        elif mistake == "checkpoint":
            y = model[-1](checkpoint(model[:-1], x, use_reentrant=True))  # parameter-without-gradient
        else:
            y = model(x)  # frozen-norm-moves training-in-eval
        if mistake == "softmax":
            y = y.softmax(-1)  # activation-before-loss
        elif mistake == "in place":
            y = y.sigmoid()
            y += 1  # backward-fails
        elif mistake == "state":
            y = state = state + y.tanh()  # backward-fails
        loss = None if mistake in ("sigmoid", "broadcast") else loss_of(y, labels)
        if mistake == "sigmoid":
            loss = functional.binary_cross_entropy_with_logits(torch.sigmoid(y), state)  # activation-before-loss
        elif mistake == "broadcast":
            loss = functional.mse_loss(y.mean(1, keepdim=True), labels.float())  # loss-broadcast
        elif mistake == "item":
            loss = loss + y.square().mean().item()  # loss-term-without-gradient
        elif mistake == "tensor":
            loss = loss + torch.tensor([y.square().mean()]).sum()  # loss-term-without-gradient
        elif mistake == "penalty":
            (slope,) = torch.autograd.grad(y.square().sum(), y, retain_graph=True)  # loss-term-without-gradient
            loss = loss + slope.square().mean()
        elif mistake == "root":
            loss = loss + (y - y.detach()).abs().sqrt().mean()  # value-not-finite
        elif mistake == "log":
            loss = loss + y.log().mean()  # value-not-finite
        if mistake != "no backward" or step:
            loss.backward()
        if mistake in ("cleared", "zeroed"):
            optimizer.zero_grad(set_to_none=mistake == "cleared")
        optimizer.step()  # gradients-not-cleared step-without-gradients
        if mistake != "not cleared":
            optimizer.zero_grad(set_to_none=mistake != "kept as zeros")


MISTAKES = {
    **dict.fromkeys(("none", "kept as zeros")),
    **dict.fromkeys(("cleared", "zeroed", "no backward"), "step-without-gradients"),
    **dict.fromkeys(("detach", "no_grad", "checkpoint"), "parameter-without-gradient"),
    **dict.fromkeys(("softmax", "sigmoid"), "activation-before-loss"),
    **dict.fromkeys(("in place", "state"), "backward-fails"),
    **dict.fromkeys(("item", "tensor", "penalty"), "loss-term-without-gradient"),
    **dict.fromkeys(("root", "log"), "value-not-finite"),
    "broadcast": "loss-broadcast",
    "not cleared": "gradients-not-cleared",
    "eval": "training-in-eval",
    "frozen norm": "frozen-norm-moves",
    "list": "parameter-not-optimized",
}


def planted_mistakes(name):
    """For each mistake: the rule that should report it, and each finding with its line."""
    with Repository(":memory:") as repo:
        for mistake in MISTAKES:
            torch.manual_seed(0)
            model, x = _small(name)
            if mistake == "frozen norm":
                model[-4].requires_grad_(False)
            model = _WithList(model) if mistake == "list" else model.train(mistake != "eval")
            with suppress(*[RuntimeError] * (MISTAKES[mistake] == "backward-fails")), repo.trace(mistake, model):
                _step(mistake, model, x)
        return {mistake: (MISTAKES[mistake], found) for mistake, found in _findings(repo, *MISTAKES).items()}


def frozen_late():
    """For each moment of freezing a bias: whether it gets a gradient, what is predicted, and the reason."""
    found = {}
    with Repository(":memory:") as repo:
        for steps in ("forward freeze backward", "forward freeze backward thaw", "freeze forward backward",
                      "forward freeze backward thaw forward backward", "forward backward freeze"):  # fmt: skip
            with repo.trace(steps, model := nn.Linear(2, 2)):
                for step in steps.split():
                    if step == "forward":
                        loss = model(torch.ones(2)).sum()
                    elif step == "backward":
                        loss.backward()
                    else:
                        model.bias.requires_grad_(step == "thaw")
            program = repo.program(steps)
            row = program.gradients().parameters.set_index("parameter").fillna({"reason": ""}).loc["bias"]
            found[steps] = model.bias.grad is not None, bool(row["gets_gradient"]), row["reason"]
        assert repo.rows("FROM event_gradients_of('all') WHERE is_predicted <> is_observed").rows == []
        assert repo.check().empty
    return found


def spoiled_weights():
    """The messages on a step that spoils its weights, on the next one, and on one whose loss needs no gradient."""
    torch.manual_seed(0)
    model, found = nn.Linear(4, 2).half(), []
    optimizer, x = torch.optim.Adam(model.parameters()), torch.zeros(3, 4).half()
    with Repository(":memory:") as repo:
        for _ in range(2):
            with repo.trace("step", model):
                model(x).sum().backward()
                optimizer.step()
                optimizer.zero_grad()
            found.append(list(repo.audit(select="value-not-finite")["message"]))
        with suppress(RuntimeError), repo.trace("step", model := nn.Linear(4, 2)):
            with torch.no_grad():
                y = model(x.float())
            y.sum().backward()
        found.append(list(repo.program("step").gradients().parameters["detail"]))
        return [*found, list(repo.audit().query("severity == 'error'")["rule"])]


class _Routed(nn.Module):
    def __init__(self):
        super().__init__()
        self.common, self.rare = nn.Linear(4, 4), nn.Linear(4, 4)

    def forward(self, x):
        return self.rare(self.common(x)) if x.mean() > 0 else self.common(x)


def other_questions():
    found, model = {}, _Routed()
    with Repository(":memory:") as repo:
        for name, x in (("positive", torch.ones(2, 4)), ("negative", -torch.ones(2, 4))):
            with repo.trace(name, model):
                model(x).sum().backward()
        found["diff"] = repo.diff("positive", "negative")[["change", "name", "location"]].fillna("").to_numpy().tolist()
        for name, wrapped in (("compiled", torch.compile(model)), ("scripted", torch.jit.script(model))):
            with repo.trace(name, wrapped) as trace:
                trace.output(wrapped(-torch.ones(2, 4)).sum(), "loss")
            found[name] = list(trace.program.gradients().parameters.query("not gets_gradient")["parameter"])
        found["remedy"] = repo.audit("negative", select="parameter-without-gradient")["framework"].tolist()
    hooks = nn.modules.module._global_forward_hooks, nn.modules.module._global_forward_pre_hooks
    return found | {"is_restored": not any(hooks) and not torch.overrides._is_torch_function_mode_enabled()}


class _Logits(nn.Module):
    def __init__(self, model, names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True))).logits


def against_exports(name, folder, exporters):
    """For each exporter: what is said of the module and its export, and again after a change to one layer."""
    (inner, inputs, _), found = architecture(name), {}
    model, feed = _Logits(inner, list(inputs)).eval(), {key: tensor.numpy() for key, tensor in inputs.items()}
    changed = copy.deepcopy(model)
    layers = [
        (path, each) for path, each in changed.named_modules() if each._parameters.get("weight", np.empty(0)).ndim > 1
    ]
    path, layer = layers[len(layers) // 2]
    layer.weight.data = layer.weight.data.flip(0)
    with Repository(":memory:") as repo:
        for exporter in exporters:
            file = Path(folder, f"{exporter}.onnx")
            options = {
                "input_names": list(inputs),
                "dynamo": exporter == "dynamo",
                "opset_version": 18,
                "verbose": False,
            }
            torch.onnx.export(model, tuple(inputs.values()), file, **options)
            sound, spoiled = repo.compare(model, file, feed).attrs, repo.compare(changed, file, feed).attrs
            reverse = repo.compare(file, changed, feed).attrs
            found[exporter] = {
                "is_sound": sound["agree"] and not sound["origins"],
                "layers": [[op["layer"] for op in origin["old_ops"]] for origin in spoiled["origins"]],
                "reverse": [[op["layer"] for op in origin["new_ops"]] for origin in reverse["origins"]],
                "summary": sound["summary"] + spoiled["summary"],
                "has_line": all(origin["source"] for origin in spoiled["origins"]),
            }
    return f"/{path.replace('.', '/')}/", found


def against_paddle(saved, weights, python):
    """The origins between a saved Paddle model and its port to torch, which has another activation."""
    port = nn.Sequential(nn.Linear(16, 32), nn.LayerNorm(32), nn.Softsign(), nn.Linear(32, 8))
    for parameter, array in zip(port.parameters(), np.load(weights).values(), strict=True):
        parameter.data = torch.tensor(array.T)
    with Repository(":memory:") as repo:
        origins = repo.compare(saved, port, python={"old": python}).attrs["origins"]
    return [[origin["differences"], origin["new_ops"][-1]["layer"]] for origin in origins]

"""ERNIEs of the published sizes, with seeded random weights."""

import torch

from tests.text.checkpoints import edit_json, edit_weights, save_model, torch_model

BASE = {"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12}
SIZES = {
    "base": BASE | {"hidden_act": "relu", "vocab_size": 18000},
    "large": {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16},
    "nano": {"hidden_size": 312, "num_hidden_layers": 4, "num_attention_heads": 12},
    "pruned": BASE | {"num_hidden_layers": 6},
}


def save_ernie(folder, size, **changes):
    """Returns PyTorch's model. A pruned head is there one whose output is multiplied by zero."""
    settings = {"vocab_size": 40000, "max_position_embeddings": 512} | SIZES[size] | changes
    width, heads = settings["hidden_size"], settings["num_attention_heads"]
    spread = width**-0.5
    save_model(
        folder, "ErnieModel", spread, intermediate_size=4 * width, use_task_id=True, **settings
    )
    oracle = torch_model(folder)
    if size != "pruned":
        return oracle
    pruned = list(range(1, heads, 4))
    kept = ~torch.isin(torch.arange(width) // (width // heads), torch.tensor(pruned))

    def narrowed(name, x):
        if name.endswith("attention.output.dense.weight"):
            return x[:, kept].contiguous()
        return x[kept] if ".attention.self." in name else x

    for layer in oracle.encoder.layer:
        layer.attention.output.dense.weight.data = layer.attention.output.dense.weight * kept
    edit_weights(folder, lambda state: {name: narrowed(name, x) for name, x in state.items()})
    layers = range(settings["num_hidden_layers"])
    edit_json(folder / "config.json", pruned_heads=dict.fromkeys(layers, pruned))
    return oracle

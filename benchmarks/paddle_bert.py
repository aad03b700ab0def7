"""A transformers BERT or ERNIE in Paddle's own layers, arranged as PaddleNLP arranges them.

`paddle` is an argument, so real Paddle and sampan export the same program. As a script:

    python paddle_bert.py CONFIG.json WEIGHTS.npz PREFIX OUTPUT...
"""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

RENAMED = {
    r"^(bert|ernie)\.": "",
    r"^embeddings\.LayerNorm": "embeddings.layer_norm",
    r"^encoder\.layer\.": "encoder.layers.",
    r"attention\.self\.(.)\w+": r"self_attn.\1_proj",
    r"attention\.output\.dense": "self_attn.out_proj",
    r"attention\.output\.LayerNorm": "norm1",
    r"intermediate\.dense": "linear1",
    r"output\.dense": "linear2",
    r"output\.LayerNorm": "norm2",
    "qa_outputs": "classifier",
}


def paddle_state(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    state = {}
    for name, values in weights.items():
        for old, new in RENAMED.items():
            name = re.sub(old, new, name)
        if not name.endswith("_ids"):
            state[name] = values if "_embeddings" in name else np.ascontiguousarray(values.T)
    return state


def build(
    paddle: Any, config: Mapping[str, Any], state: Mapping[str, np.ndarray], outputs: Sequence[str]
) -> Any:
    """`outputs` are among hidden, pooled, logits, probabilities, tags and ends."""
    nn, width = paddle.nn, config["hidden_size"]

    class Embeddings(nn.Layer):
        def __init__(self) -> None:
            super().__init__()
            self.word_embeddings = nn.Embedding(config["vocab_size"], width, padding_idx=0)
            self.position_embeddings = nn.Embedding(config["max_position_embeddings"], width)
            self.token_type_embeddings = nn.Embedding(config["type_vocab_size"], width)
            self.layer_norm = nn.LayerNorm(width)

        def forward(self, ids: Any, segments: Any) -> Any:
            ones = paddle.ones_like(ids)
            total = self.word_embeddings(ids) + self.position_embeddings(ones.cumsum(1) - ones)
            return self.layer_norm(total + self.token_type_embeddings(segments))

    class Network(nn.Layer):
        def __init__(self) -> None:
            super().__init__()
            sizes = width, config["num_attention_heads"], config["intermediate_size"]
            block = nn.TransformerEncoderLayer(*sizes, activation=config["hidden_act"])
            self.outputs, self.embeddings = outputs, Embeddings()
            self.encoder = nn.TransformerEncoder(block, config["num_hidden_layers"])
            self.pooler = nn.LayerDict({"dense": nn.Linear(width, width)})
            if "classifier.bias" in state:
                self.classifier = nn.Linear(width, len(state["classifier.bias"]))

        def forward(self, input_ids: Any, token_type_ids: Any) -> Any:
            mask = paddle.unsqueeze((input_ids == 0).astype("float32") * -1e4, [1, 2])
            hidden = self.encoder(self.embeddings(input_ids, token_type_ids), mask)
            results = []
            for name in self.outputs:
                results += self.results(name, hidden)
            return results

        def results(self, name: str, hidden: Any) -> list[Any]:
            if name == "hidden":
                return [hidden]
            if name == "tags":
                return [self.classifier(hidden)]
            if name == "ends":
                return paddle.unstack(self.classifier(hidden).transpose([2, 0, 1]))
            pooled = paddle.tanh(self.pooler["dense"](hidden[:, 0]))
            if name == "pooled":
                return [pooled]
            logits = self.classifier(pooled)
            return [logits if name == "logits" else nn.functional.softmax(logits)]

    network = Network()
    for layer in network.sublayers():
        if isinstance(layer, nn.LayerNorm):
            layer._epsilon = config["layer_norm_eps"]
    for name, parameter in network.state_dict().items():
        if name in state or not name.startswith("pooler"):
            parameter.set_value(state[name])
    network.eval()
    return network


def export(paddle: Any, network: Any, prefix: Path | str) -> None:
    specs = [
        paddle.static.InputSpec([None, None], "int64", x) for x in ("input_ids", "token_type_ids")
    ]
    paddle.jit.save(paddle.jit.to_static(network, specs, full_graph=True), str(prefix))


if __name__ == "__main__":
    import paddle as real

    _, settings, weights, prefix, *wanted = sys.argv
    state = paddle_state(np.load(weights))
    export(real, build(real, json.loads(Path(settings).read_text()), state, wanted), prefix)

"""Run by a Python with PaddleNLP: python paddlenlp_ernie.py FOLDER

From the folder's vocab.txt and texts.json, it saves and exports an ERNIE with seeded random
weights, and records its own token ids and logits.
"""

import json
import sys
from pathlib import Path

import pyarrow  # noqa: F401 After Paddle, this and sentencepiece would bind to Paddle's zlib.
import sentencepiece  # noqa: F401

# isort: split
import numpy as np
import paddle
from paddlenlp.transformers import ErnieConfig, ErnieForSequenceClassification, ErnieTokenizer

folder = Path(sys.argv[1])
texts = json.loads((folder / "texts.json").read_text("utf-8"))
tokenizer = ErnieTokenizer(str(folder / "vocab.txt"))
tokenizer.add_tokens(["橄榄球"])

paddle.seed(0)
sizes = {"hidden_size": 48, "num_attention_heads": 4, "intermediate_size": 96}
sizes |= {"vocab_size": len(tokenizer) + 1, "max_position_embeddings": 2048, "num_hidden_layers": 2}
config = ErnieConfig(use_task_id=True, num_labels=3, initializer_range=0.2, **sizes)
model = ErnieForSequenceClassification(config)
model.eval()
for each in (model, tokenizer):
    each.save_pretrained(str(folder / "saved"))

batch = tokenizer(texts[-8:], texts[:8], padding=True, return_tensors="pd")
scores = paddle.nn.functional.softmax(model(**batch)).numpy()
np.savez(folder / "batch.npz", scores=scores, **{name: x.numpy() for name, x in batch.items()})
(folder / "ids.json").write_text(json.dumps(tokenizer(texts)["input_ids"]))
specs = [paddle.static.InputSpec([None, None], "int64") for _ in range(2)]
paddle.jit.save(paddle.jit.to_static(model, specs), str(folder / "export/model"))

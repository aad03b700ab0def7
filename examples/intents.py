"""Fine-tunes an intent classifier: python examples/intents.py TEXTS.csv OUT_DIR [MODEL]

The file has the columns `text` and `category`, as BANKING77 has. A fifth of its rows are held out.
Afterwards: sampan predict OUT_DIR TEXTS.csv --column text --out intents.jsonl
"""

import csv
import random
import statistics
import sys
from pathlib import Path

import sampan as paddle
from sampan.text import Encoder

EPOCHS, BATCH, LEARNING_RATE = 4, 16, 1e-4


def main(source: Path, out: Path, model: str = "sentence-transformers/all-MiniLM-L6-v2") -> float:
    """Returns the accuracy on the held-out rows."""
    with source.open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["text"], row["category"]) for row in csv.DictReader(file)]
    paddle.seed(0)
    shuffle = random.Random(0).shuffle
    shuffle(rows)
    held_out, training = rows[: len(rows) // 5], rows[len(rows) // 5 :]
    labels = sorted({intent for _, intent in rows})

    encoder = Encoder.from_pretrained(model).add_head("classify", labels)
    optimizer = paddle.optimizer.AdamW(LEARNING_RATE, parameters=encoder.parameters())

    @paddle.jit.to_static
    def step(targets: paddle.Tensor, **inputs: paddle.Tensor) -> paddle.Tensor:
        loss = paddle.nn.functional.cross_entropy(encoder(**inputs), targets)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    encoder.train()
    for epoch in range(1, EPOCHS + 1):
        shuffle(training)
        losses = []
        for start in range(0, len(training), BATCH):
            texts, intents = zip(*training[start : start + BATCH], strict=True)
            targets = paddle.to_tensor(list(map(labels.index, intents)))
            losses.append(step(targets, **encoder.tokenize(texts)).item())
        texts, intents = zip(*held_out, strict=True)
        results = zip(encoder.predict(texts), intents, strict=True)
        accuracy = statistics.mean(result["label"] == intent for result, intent in results)
        print(f"epoch {epoch}: loss {statistics.mean(losses):.3f}, accuracy {accuracy:.1%}")
    encoder.save_pretrained(out)
    return accuracy


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])

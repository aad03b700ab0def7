"""Training `dnn`, against PyTorch with FBGEMM's fused embedding bags on ids encoded beforehand.

Both sides do a pass over the same records: row-wise AdaGrad for the table, and Adam for the rest.
sampan's time is its real training loop, so it also has the shuffle and the copying of the pass's
rows from and to the full table. The peer's batches are laid out before its clock starts.
"""

import statistics
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from fbgemm_gpu.split_embedding_configs import EmbOptimType
from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
    ComputeDevice,
    EmbeddingLocation,
    SplitTableBatchedEmbeddingBagsCodegen,
)

from benchmarks import THREADS, limits
from benchmarks.click_log import WIDTH, Log, dnn_trainer
from benchmarks.paired import print_table, speedup, take_turns, versions
from sampan.ranking.fitting import Fitter
from sampan.ranking.model import Ranker
from sampan.ranking.records import Records
from sampan.runtime import threads

BATCH, RECORDS = 1024, 1 << 18
ROUNDS = 9


class Peer:
    def __init__(self, log: Log, hidden: tuple[int, ...]) -> None:
        tables = [
            (int(n), WIDTH, EmbeddingLocation.HOST, ComputeDevice.CPU) for n in log.vocabularies
        ]
        self.bags = SplitTableBatchedEmbeddingBagsCodegen(
            tables, optimizer=EmbOptimType.EXACT_ROWWISE_ADAGRAD, learning_rate=0.05
        )
        width = len(tables) * WIDTH + log.dense.shape[1]
        self.linears = [torch.nn.Linear(*n) for n in pairwise([width, *hidden, 1])]
        layers = [each for linear in self.linears for each in (linear, torch.nn.ReLU(inplace=True))]
        self.mlp = torch.nn.Sequential(*layers[:-1])
        self.optimizer = torch.optim.Adam(self.mlp.parameters(), 0.0005, fused=True)
        self.offsets = torch.arange(
            len(tables) * BATCH + 1, dtype=getattr(torch, log.ids.dtype.name)
        )
        columns = (torch.from_numpy(x).split(BATCH) for x in (log.ids, log.dense, log.labels))
        self.batches = [(ids.T.flatten(), *rest) for ids, *rest in zip(*columns, strict=True)]

    def logits(self, ids: torch.Tensor, dense: torch.Tensor) -> torch.Tensor:
        pooled = self.bags(ids, self.offsets[: len(ids) + 1])
        return self.mlp(torch.cat([pooled, dense], dim=1) if dense.numel() else pooled)[:, 0]

    def train_pass(self) -> float:
        total = 0.0
        for ids, dense, labels in self.batches:
            logits = self.logits(ids, dense)
            loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            total += loss.item()
        return total / len(self.batches)

    @torch.no_grad()
    def copy(self, model: Ranker, log: Log) -> None:
        keys, weights = log.records.keys.astype(np.int64), model.weights()
        vectors = model.table.read(log.records.keys)[:, model.table.layout.parts[1].weights]
        for slot, table in enumerate(self.bags.split_embedding_weights()):
            first = log.first_keys[slot]
            own = (keys >= first) & (keys < first + log.vocabularies[slot])
            table[keys[own] - first] = torch.from_numpy(vectors[own])
        bias, *layers = weights.values()
        for parameter, values in zip(self.mlp.parameters(), [*layers, bias], strict=True):
            parameter.copy_(torch.from_numpy(values.T))


def main() -> None:
    print("\n## Training `dnn`, median rows a second")
    print(versions("sampan", "torch", "fbgemm-gpu-cpu"))
    torch.set_num_threads(THREADS)
    log = Log(RECORDS)
    with threads.limit(THREADS):
        header = ["Hidden", "sampan", "PyTorch + FBGEMM", "Speed over it", "Share of the FMA peak"]
        print_table(header, rows(log))
        if not limits.has_instruction("bfloat16"):
            return print("\nbfloat16 is not measured: this CPU lacks its instruction.")
        header = ["bfloat16", "float32", "Speed over float32", "Held-out AUC", "In float32"]
        print_table(header, [in_bfloat16(log)])


def rows(log: Log) -> Iterator[list[str]]:
    records, peak = log.records, limits.arithmetic()
    for hidden in [(400, 400, 400), (128, 64)]:
        trainer, peer = dnn_trainer(hidden, BATCH), Peer(log, hidden)
        check_answers(trainer, peer, records, log)
        runs = {"ours": partial(trainer.train_pass, records), "peer": peer.train_pass}
        seconds = take_turns(runs | {"peak": peak.run}, ROUNDS)
        rates = (f"{RECORDS / statistics.median(seconds[name]):,.0f}" for name in runs)
        # Each weight is in three products, of two operations each: forward, and two gradients.
        operations = 6 * RECORDS * sum(linear.weight.numel() for linear in peer.linears)
        share = statistics.median(peak.shares(seconds["peak"], operations, seconds["ours"]))
        ratio = speedup(seconds["ours"], seconds["peer"])
        yield [",".join(map(str, hidden)), *rates, ratio, f"{share:.0%}"]


def in_bfloat16(log: Log) -> list[str]:
    """`dnn` 400,400,400. The AUC is after one pass, on a fifth of the log that is held out."""
    own, held = (log.records.take(x) for x in np.split(np.arange(RECORDS), [RECORDS * 4 // 5]))
    trainers = {x: dnn_trainer((400, 400, 400), BATCH, x) for x in ("bfloat16", "float32")}
    for name, trainer in trainers.items():
        log.require_learning(name, trainer.train_pass(own))
    aucs = [f"{x.model.evaluate([held])[0].auc:.4f}" for x in trainers.values()]
    seconds = take_turns({name: partial(x.train_pass, own) for name, x in trainers.items()}, ROUNDS)
    rates = (f"{len(own) / statistics.median(times):,.0f}" for times in seconds.values())
    return [*rates, speedup(*seconds.values()), *aucs]


def check_answers(trainer: Fitter, peer: Peer, records: Records, log: Log) -> None:
    """Both learn through their tables, and with the same weights they are the same network."""
    log.require_learning("sampan", trainer.train_pass(records))
    log.require_learning("the peer", peer.train_pass())
    peer.copy(trainer.model, log)
    want = peer.logits(*peer.batches[0][:2]).sigmoid().detach().numpy()
    np.testing.assert_allclose(trainer.model.predict(records)[:BATCH, 0], want, atol=1e-5)

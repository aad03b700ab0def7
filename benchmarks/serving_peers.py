"""FastAPI around an engine, as people write it: python -m benchmarks.serving_peers ENGINE THREADS

It has our event loop, HTTP parser and JSON writer. Requests take turns on `THREADS` threads each,
as many at once as fill the cores. It does not batch.
"""

import asyncio
import socket
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import orjson
import uvicorn
from fastapi import FastAPI, Response
from pydantic import BaseModel
from tokenizers import Tokenizer

from benchmarks import MINILM, THREADS, peers, texts
from benchmarks.servers import HOST
from sampan.text.files import locate

Embed = Callable[[list[str]], np.ndarray]


class Request(BaseModel):
    inputs: str


def sentence_transformers(threads: int) -> Embed:
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(threads)
    return SentenceTransformer(MINILM, device="cpu").encode


def onnx_runtime(threads: int) -> Embed:
    engine = peers.onnx_runtime(MINILM, "float32", threads)
    tokenizer = Tokenizer.from_file(str(locate(MINILM).require("tokenizer.json")))
    tokenizer.no_padding()
    tokenizer.enable_truncation(texts.MOST_TOKENS)

    def embed(one: list[str]) -> np.ndarray:
        ids = np.array([tokenizer.encode(one[0]).ids])
        total = engine(ids, np.ones_like(ids)).sum(axis=1)
        return total / np.linalg.norm(total)

    return embed


ENGINES = {"sentence-transformers": sentence_transformers, "ONNX Runtime": onnx_runtime}


def main(engine: str, threads: int) -> None:
    app, embed, pool = FastAPI(), ENGINES[engine](threads), ThreadPoolExecutor(THREADS // threads)

    @app.post("/embed")
    async def vectors(request: Request) -> Response:
        result = await asyncio.wrap_future(pool.submit(embed, [request.inputs]))
        text = orjson.dumps(result, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(text, media_type="application/json")

    listener = socket.create_server((HOST, 0))
    print(f"ready on http://{HOST}:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))

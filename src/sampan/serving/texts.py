"""An encoder's routes."""

import base64
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from fastapi import FastAPI, Request, Response

from sampan.serving import text_bodies as bodies
from sampan.serving import wire
from sampan.serving.app import new_app
from sampan.serving.batching import Batching, Setting
from sampan.serving.limits import CHARACTERS_AS_A_TEXT, UNCUT_CHARACTERS, Limits, Refusal
from sampan.serving.meters import Meters
from sampan.text import decoding
from sampan.text.batches import Row
from sampan.text.service import Cutting, Floats, Service, TooLongError
from sampan.text.tasks import Task

Result = TypeVar("Result")

TOKEN_IDS = (
    "{} holds token ids, which are refused: those of another tokeniser would give wrong vectors, "
    "with no sign of it. Send texts. In LangChain's OpenAIEmbeddings, set "
    "check_embedding_ctx_length=False."
)


def text_app(
    service: Service,
    name: str,
    normalizes: bool,
    limits: Limits,
    meters: Meters,
    setting: Setting,
) -> FastAPI:
    """`normalizes` is what `/embed` does unless a request says."""
    app = new_app("sampan: an encoder", meters, dict)
    batching = Batching[Row](lambda row: len(row.ids), service.budget, limits, meters, setting)

    def read(request: Request, kind: type[wire.Kind], texts: str) -> wire.Kind:
        fields = wire.fields_of(request)
        if isinstance(given := fields.get(texts), list):
            if _are_token_ids(given):
                raise Refusal(422, TOKEN_IDS.format(texts))
            limits.require_batch(len(given), "texts")
        return wire.checked(kind, fields)

    async def run(
        items: Sequence[Sequence[str]],
        cutting: Cutting,
        task: Task | None,
        model: Callable[[Sequence[Row]], Sequence[Result]],
    ) -> tuple[list[Result], int]:
        """The results, and the number of tokens."""
        tokens, count = 0, len(items)
        if task and task.is_by_token:  # These keep every token, and so weigh as many texts do.
            if (characters := sum(len(x) for item in items for x in item)) > UNCUT_CHARACTERS:
                raise Refusal(
                    413,
                    f"The texts have {characters:,} characters, but the task {task} takes "
                    f"{UNCUT_CHARACTERS:,} in a request. Send them in parts.",
                )
            count += characters // CHARACTERS_AS_A_TEXT

        def prepare() -> list[Row]:
            nonlocal tokens
            rows = service.rows(items, cutting, task)
            tokens = sum(len(row.ids) for row in rows)
            return rows

        try:
            return await batching.results(count, prepare, model), tokens
        except TooLongError as error:
            raise Refusal(413, str(error)) from None

    async def embedded(
        texts: str | list[str], cutting: Cutting, width: int | None, normalize: bool
    ) -> tuple[Floats, int]:
        if not service.dimension:
            raise Refusal(424, "This model gives no vectors. Use /predict, or serve an encoder.")
        if width and width > service.dimension:
            raise Refusal(422, f"dimensions is {width}, but a vector has {service.dimension}.")
        items = [[texts]] if isinstance(texts, str) else [[text] for text in texts]
        vectors, tokens = await run(items, cutting, None, service.vectors)
        return service.finished(vectors, width, normalize), tokens

    @wire.route(app, "POST", "/v1/embeddings", bodies.Embeddings, bodies.EmbeddingsRequest)
    async def embeddings(request: Request) -> Response:
        """The vectors of `sampan embed`, as OpenAI's clients ask for them."""
        body = read(request, bodies.EmbeddingsRequest, "input")
        vectors, tokens = await embedded(
            body.input, Cutting(), body.dimensions, service.is_normalised
        )
        spelt = map(_base64, vectors) if body.encoding_format == "base64" else vectors
        data = [{"object": "embedding", "index": n, "embedding": x} for n, x in enumerate(spelt)]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return wire.answer(
            {"object": "list", "data": data, "model": body.model or name, "usage": usage}
        )

    @wire.route(app, "POST", "/embed", list[list[float]], bodies.EmbedRequest)
    async def embed(request: Request) -> Response:
        """A vector for each text."""
        body = read(request, bodies.EmbedRequest, "inputs")
        normalize = normalizes if body.normalize is None else body.normalize
        cutting = body.cutting(body.prompt_name)
        vectors, _ = await embedded(body.inputs, cutting, body.dimensions, normalize)
        return wire.answer(vectors)

    @wire.route(app, "POST", "/rerank", list[bodies.Rank], bodies.RerankRequest)
    async def rerank(request: Request) -> Response:
        """The texts in order of how well they answer the query."""
        body = read(request, bodies.RerankRequest, "texts")
        if service.task is not Task.RERANK:
            raise Refusal(424, "This model is no reranker. Serve one, or give --task rerank.")
        if len(body.query) * len(body.texts) > 2 * limits.body_bytes:
            raise Refusal(413, "The query is too long to pair with so many texts. Shorten it.")
        pairs = [(body.query, text) for text in body.texts]
        scored, _ = await run(pairs, body.cutting(), Task.RERANK, service.logits)
        odds = [decoding.relevance(logits, raw=True) for _, logits in scored]
        ranks = [
            {"index": n, "score": decoding.relevance(scored[n][1], raw=bool(body.raw_scores))}
            | ({"text": body.texts[n]} if body.return_text else {})
            for n in sorted(range(len(odds)), key=lambda n: -odds[n])
        ]
        return wire.answer(ranks)

    result = bodies.Prediction | list[bodies.Prediction]

    @wire.route(app, "POST", "/predict", result, bodies.PredictRequest)
    async def predict(request: Request) -> Response:
        """Each label's score, the best first; or a tagger's spans, or an answer."""
        body = read(request, bodies.PredictRequest, "inputs")
        if not (task := service.task):
            raise Refusal(424, "This model has no head whose task is known. Use /embed, or --task.")
        if task.is_by_token and (body.raw_scores or body.truncation_direction in ("left", "Left")):
            raise Refusal(
                422, f"The task {task} has no raw scores, and cuts nothing from the left."
            )
        given: Any = [body.inputs] if isinstance(body.inputs, str) else body.inputs
        is_batch = isinstance(given[0], list)
        scored, _ = await run(given if is_batch else [given], body.cutting(), task, service.logits)
        results = service.predictions(scored, raw=bool(body.raw_scores))
        return wire.answer(results if is_batch else results[0])

    return app


def _are_token_ids(given: list[object]) -> bool:
    first = next(iter(given), None)
    return type(next(iter(first), None) if isinstance(first, list) else first) is int


def _base64(vector: Floats) -> str:
    return base64.b64encode(vector.astype("<f4").tobytes()).decode()

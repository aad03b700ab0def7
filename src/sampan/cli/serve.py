"""`sampan serve`: an encoder or a click model, over HTTP."""

import gc
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from sampan.cli import texts
from sampan.cli.kinds import AnyModel, is_click_model, refuse_for_clicks, refuse_for_encoder
from sampan.cli.log_options import TableMemory
from sampan.cli.options import DeviceName, PrecisionName, Threads
from sampan.cli.progress import say
from sampan.core.device import current_device
from sampan.core.errors import DataError, UnsupportedError
from sampan.core.mode import changed
from sampan.core.precision import EncoderPrecision
from sampan.ranking.job.values import size
from sampan.runtime.threads import limit
from sampan.serving.limits import Limits

KEY_VARIABLE = "SAMPAN_API_KEY"


def serve(
    model: AnyModel,
    host: Annotated[str, Option(help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    api_key: Annotated[
        str | None,
        Option(metavar="KEY", help="Guards every route but /health.", show_default=KEY_VARIABLE),
    ] = None,
    max_body: Annotated[
        int, Option(min=1, metavar="BYTES", help="The largest request.")
    ] = Limits.body_bytes,
    max_batch: Annotated[
        int, Option(min=1, metavar="N", help="The most texts or rows in a request.")
    ] = Limits.batch,
    max_queue: Annotated[
        int, Option(min=1, metavar="N", help="The most requests that wait or run.")
    ] = Limits.queue,
    version: Annotated[
        str | None,
        Option(metavar="V", help="Pin a click model to this version.", show_default="latest"),
    ] = None,
    table_memory: TableMemory = None,
    revision: texts.Revision = None,
    tokenizer: texts.TokenizerFolder = None,
    pooling: texts.PoolingName = None,
    normalize: texts.Normalize = None,
    prefix: texts.Prefix = None,
    max_length: texts.MaxLength = None,
    task: texts.TaskName = None,
    labels: texts.LabelsFile = None,
    answer_tokens: texts.AnswerTokens = None,
    threads: Threads = None,
    device: DeviceName = None,
    precision: PrecisionName = EncoderPrecision.FLOAT32,
) -> None:
    """Serve an encoder as OpenAI and Text Embeddings Inference do, or a click model's scores."""
    try:
        from sampan.serving.app import bound, guarded, listen
        from sampan.serving.meters import Meters
    except ImportError as error:
        raise UnsupportedError(f"{error}. Install it with: pip install 'sampan[serve]'") from None

    key = os.environ.get(KEY_VARIABLE) if api_key is None else api_key
    if key is not None and not (key := key.strip()):
        raise DataError(
            f"The API key is empty. Give one, or leave out --api-key and {KEY_VARIABLE}."
        )
    limits, home = Limits(max_body, max_batch, max_queue), current_device()
    options: dict[str, Any] = {
        "revision": revision,
        "tokenizer": tokenizer,
        "pooling": pooling and pooling.value,
        "normalize": normalize,
        "prefix": prefix,
        "max_length": max_length,
        "task": task,
        "labels": labels,
    }

    @contextmanager
    def setting() -> Iterator[None]:
        with changed("device", home), limit(threads):
            yield

    with bound(host, port) as listener, setting():
        if is_click_model(Path(model)):
            from sampan.ranking.live.following import Follower
            from sampan.serving.clicks import click_app

            refuse_for_clicks(model, precision, **options, answer_tokens=answer_tokens)
            if size(table_memory) is not None:
                say("the rows are mapped, so they keep within any --table-memory")
            _log_versions()
            follower, meters = Follower(Path(model), version), Meters("rows")
            say(f"serving {follower.current.name}, version {follower.current.version}")
            app = click_app(follower, limits, meters, setting)
        else:
            from sampan.serving.texts import text_app
            from sampan.text import Encoder
            from sampan.text.service import Service

            refuse_for_encoder(model, table_memory=table_memory, version=version)
            encoder = Encoder.from_pretrained(model, precision.value, threads, **options)
            say(str(encoder))
            service, meters = Service(encoder, answer_tokens), Meters("tokens")
            service.warm_up()
            app = text_app(service, model, normalize is not False, limits, meters, setting)
        gc.collect()
        gc.freeze()  # Or a full collection would walk every plan while a request waits.
        listen(guarded(app, key, limits, meters), listener, lambda url: say(f"ready on {url}"))


def _log_versions() -> None:
    (handler := logging.StreamHandler()).setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    (logger := logging.getLogger("sampan.ranking.live")).addHandler(handler)
    logger.setLevel(logging.INFO)

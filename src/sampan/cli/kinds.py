"""Telling a click model from an encoder, for the commands that take either."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from sampan.core.errors import DataError
from sampan.core.precision import EncoderPrecision
from sampan.ranking.options import flag

CLICK_MODEL_PARTS = (
    "table-*.arrow",
    "network-*.safetensors",
    "keys-*.npy",
    "rows-*.npy",
    "serving/exports.json",
)

AnyModel = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A click model's folder; or an encoder's, its Hugging Face name or its export.",
    ),
]


def is_click_model(folder: Path) -> bool:
    """Even one that has lost a file, so that the error is a click model's."""
    has_parts = any(any(folder.glob(pattern)) for pattern in CLICK_MODEL_PARTS)
    return has_parts or (
        (folder / "manifest.json").is_file() and not any(folder.glob("*config.json"))
    )


def refuse_for_clicks(model: str, precision: EncoderPrecision, **options: object) -> None:
    options["precision"] = None if precision is EncoderPrecision.FLOAT32 else precision
    if given := _given(options):
        raise DataError(f"{model}: a click model has no use for {given}. Leave it out.")


def refuse_for_encoder(model: str, **options: object) -> None:
    if given := _given(options):
        raise DataError(
            f"{model}: there is no click model here, and an encoder has no use for {given}. "
            "Give the folder that `sampan train` wrote, or leave the option out."
        )


def _given(options: dict[str, object]) -> str | None:
    return next((flag(name) for name, value in options.items() if value is not None), None)

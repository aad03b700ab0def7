"""`sampan inspect`: what a click model's folder holds, or else a Paddle model."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sampan.cli.kinds import is_click_model
from sampan.cli.listing import show, show_records
from sampan.cli.models import FEED_HELP, show_paddle_model
from sampan.cli.options import DeviceName
from sampan.core.errors import DataError

MODEL_HELP = "A click model's folder. Or a Paddle model's folder, prefix, file, .tar or .tar.gz."


def inspect(
    model: Annotated[Path, Argument(metavar="MODEL", help=MODEL_HELP)],
    as_json: Annotated[bool, Option("--json", help="Of a click model: print one object.")] = False,
    source: Annotated[
        Path | None, Option("--input", help=f"{FEED_HELP} A Paddle model's plan is made for it.")
    ] = None,
    device: DeviceName = None,
) -> None:
    """Show a click model's slots and versions, or a Paddle model's tensors, operators and plan."""
    if not is_click_model(model):
        if as_json:
            raise DataError(
                f"{model}: --json is for a click model's folder, and this has no click model's "
                "manifest.json. Check the path, or leave out --json."
            )
        return show_paddle_model(model, source)
    if source:
        raise DataError(
            f"{model}: this is a click model, and --input is for Paddle's. Leave it out."
        )
    from sampan.ranking.census import take_census

    census = asdict(take_census(model))
    return print(json.dumps(census)) if as_json else _show_census(census)


def _show_census(census: dict[str, Any]) -> None:
    about = {
        "labels": ", ".join(census["labels"]),
        "dense columns": ", ".join(census["dense"]) or "none",
        "negative rate": f"{census['negative_rate']:g}",
        "dense weights": f"{census['parameters']:,}",
    }
    if len(shards := census["keys_per_shard"]) > 1:
        about["keys per shard"] = "; ".join(f"{keys:,}" for keys in shards)
    show(f"Model: {census['model']}", list(about.items()))
    show_records(f"Table: {census['keys']:,} keys, {census['bytes']:,} bytes", census["slots"])
    for name in ("versions", "checkpoints"):
        show_records(f"{name.title()}: {len(census[name]) or 'none'}", census[name])

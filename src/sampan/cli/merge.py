"""`sampan merge`: several click models as one."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sampan.cli.log_options import TableMemory
from sampan.cli.progress import say
from sampan.ranking.job.values import size
from sampan.ranking.merge_rules import MergeRule

RULE_HELP = "A mean by shows, a plain mean, the last model's or the first's."


def merge(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Folders that `train` wrote.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder to write the model to.")],
    rule: Annotated[MergeRule, Option(help=RULE_HELP, case_sensitive=False)] = MergeRule.WEIGHTED,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a model in --out.")] = False,
    table_memory: TableMemory = None,
) -> None:
    """Merge click models that have the same columns and network: tables and dense weights."""
    from sampan.ranking.claims import claim
    from sampan.ranking.folder import save_model
    from sampan.ranking.merging import merge_models

    with claim(out, overwrite=overwrite):
        model, schema = merge_models(folders, rule, size(table_memory))
        save_model(out, model, schema)
    say(f"wrote {out}: {len(model.table):,} keys, by the rule {rule}")

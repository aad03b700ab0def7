"""Options of the commands that read logs."""

from typing import Annotated

from typer import Option

from sampan.core.errors import DataError
from sampan.ranking.job.values import listed
from sampan.tables import Format
from sampan.tables.table import fold

Names = list[str] | None
FileFormat = Annotated[Format, Option(help="The kind of file.", case_sensitive=False)]
Encoding = Annotated[
    str, Option(metavar="NAME", help="That of the input's text, such as gbk or utf-16.")
]
SkipBadLines = Annotated[
    int, Option(min=0, metavar="N", help="Report up to N bad lines and go on without them.")
]
Weight = Annotated[
    str | None, Option(metavar="COL", help="The column that says how much each row counts.")
]
Keep = Annotated[
    Names,
    Option(metavar="A,B", help="Write these columns beside the results, as CSV or Parquet."),
]
TableMemory = Annotated[
    str | None,
    Option(
        metavar="SIZE",
        help="The most memory for a click model's table, such as 512MB. Colder rows go to disk.",
        show_default="no limit",
    ),
]


def kept_names(given: Names) -> list[str]:
    names = [name.strip() for name in listed(given)]
    if given and (not names or len(set(map(fold, names))) < len(names)):
        raise DataError(f"--keep is {','.join(given)!r}. Name each column to keep, once.")
    return names

"""A run's history as TensorBoard's events."""

from collections.abc import Sequence
from pathlib import Path

from sampan.core.errors import UnsupportedError
from sampan.ranking.history import Line


class Board:
    """A line's step is the number of passes up to it. Later steps than `earlier`'s are hidden."""

    def __init__(self, folder: Path, earlier: Sequence[Line]) -> None:
        try:
            from tensorboardX import SummaryWriter
        except ImportError as error:
            raise UnsupportedError(
                f"--tensorboard: {error}. Install it with: pip install 'sampan[tensorboard]'"
            ) from None
        self._step = sum(line.event == "pass" for line in earlier)
        # Made absolute, or a folder such as `s3:` would be taken for a URL.
        self._writer = SummaryWriter(str(folder.resolve()), purge_step=self._step + 1)

    def add(self, line: Line) -> None:
        if line.event == "end":
            return self._writer.close()  # type: ignore[no-any-return]
        self._step += line.event == "pass"
        figures = {name: x for name, x in line if type(x) in (int, float) and name != "version"}
        scalars = {f"{line.event}/{name}": x for name, x in figures.items()}
        if line.event == "pass":
            scalars |= {f"seconds/{part}": x for part, x in line.seconds.items()}
        for tag, value in scalars.items():
            self._writer.add_scalar(tag, value, self._step)
        self._writer.flush()

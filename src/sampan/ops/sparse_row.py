"""A row of the sparse table, and the settings of the rule that updates it."""

from dataclasses import dataclass
from enum import IntEnum


class Field(IntEnum):
    """Where each field lies in a float32 row. A new row is zeros, but for `SLOT`, which is -1."""

    SHOW = 0
    CLICK = 1
    EMBED_W = 2
    EMBED_W_G2SUM = 3
    DELTA_SCORE = 4
    UNSEEN_DAYS = 5
    SLOT = 6
    HAS_EMBEDX = 7
    EMBEDX_G2SUM = 8
    EMBEDX = 9  # The vector fills the rest of the row, and is zeros until it is created.


@dataclass(frozen=True)
class AdaGrad:
    """w -= learning_rate * g * sqrt(g0 / (g0 + g2sum)), then g2sum += mean(g^2)."""

    learning_rate: float = 0.05
    initial_g2sum: float = 3.0
    weight_bounds: tuple[float, float] = (-10.0, 10.0)


@dataclass(frozen=True)
class UpdateRule:
    """How a push changes a row. The names and defaults are those of Paddle's sparse tables."""

    embed_w: AdaGrad = AdaGrad()
    embedx: AdaGrad = AdaGrad()
    embedx_threshold: float = 10.0
    initial_range: float = 1e-4
    nonclk_coeff: float = 0.1
    click_coeff: float = 1.0
    show_scale: bool = True

"""Orders rows, and says which of them can't be told from the leader."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from merbench.core.selection import is_oracle
from merbench.core.uncertainty import LEVEL, Tally, against_the_leader


def ranked(
    board: pd.DataFrame, columns: Mapping[str, str], tasks: Sequence[str], tallies: Sequence[Tally | None]
) -> pd.DataFrame:
    """Sorted by task, with the oracle rows apart. `tallies` go with the rows of `board`, whose index is kept.

    `p_leader` is corrected for the rows of one ranking, and `tied` says that it is 0.05 or more.
    """
    score, better = next(iter(columns.items()))
    board = board.assign(_task=board["task"].map(list(tasks).index), _oracle=board["selection"].map(is_oracle))
    ranks = board.round(12).groupby(["_task", "_oracle"])[score].rank(method="min", ascending=better == "low")
    board = board.assign(rank=ranks.astype(int)).sort_values(["_task", "_oracle", "rank"], kind="stable")
    if any(tallies):
        p = pd.Series(np.nan, board.index)
        for _, rows in board.groupby(["_task", "_oracle"]):
            if tested := {i: tally for i in rows.index if (tally := tallies[i])}:
                p[list(tested)] = against_the_leader(list(tested.values()))
        board = board.assign(p_leader=p, tied=p >= LEVEL)
    return board.drop(columns=["_task", "_oracle"])

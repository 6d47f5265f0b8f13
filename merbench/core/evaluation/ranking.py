"""Orders rows, and says which of them can't be told from the leader."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from merbench.core.evaluation.differences import differences, is_tied
from merbench.core.evaluation.uncertainty import Tally
from merbench.core.experiment.selection_rules import is_oracle


def ranked(
    board: pd.DataFrame, columns: Mapping[str, str], tasks: Sequence[str], tallies: Sequence[Tally | None]
) -> pd.DataFrame:
    """Sorted by task, with the oracle rows apart. `tallies` go with the rows of `board`, whose index is kept.

    `p_leader` allows for all the rows of one ranking, and `tied` says that it is 0.05 or more. A row that could not be
    tested has neither, and `untested` says why.
    """
    score, better = next(iter(columns.items()))
    board = board.assign(_task=board["task"].map(list(tasks).index), _oracle=board["selection"].map(is_oracle))
    ranks = board.round(12).groupby(["_task", "_oracle"])[score].rank(method="min", ascending=better == "low")
    board = board.assign(rank=ranks.astype(int)).sort_values(["_task", "_oracle", "rank"], kind="stable")
    if target := next((tally.target for tally in tallies if tally), None):
        main = target.ranks_by
        p, untested = pd.Series(np.nan, board.index), pd.Series("", board.index, dtype=object)
        for _, rows in board.groupby(["_task", "_oracle"]):
            tested = {i: tally for i in rows.index if (tally := tallies[i])}
            if score != main:
                untested[list(tested)] = f"only gaps in {target.titles[main]} are tested, and the rows rank by {score}"
            elif len(tested) > 1:
                found = differences(list(tested.values()))
                p[list(tested)], untested[list(tested)] = found.to_leader, found.untested
            else:
                p[list(tested)] = 1.0
        board = board.assign(
            p_leader=p, tied=pd.array(is_tied(p.to_numpy()), dtype="boolean"), untested=untested.astype(str)
        )
    return board.drop(columns=["_task", "_oracle"])

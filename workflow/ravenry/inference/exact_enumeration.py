"""Counting the subsets with the greatest sums, by meeting in the middle.

Every subset of m values is the m greatest with some of them swapped for others. Leaving or
joining has a cost, the value's distance from the m-th greatest, so a subset reaches a given sum
only if its costs stay within a budget. Partial choices over budget are dropped at once, which
keeps far tails of large samples countable, and those of equal cost are merged.
"""

import numpy as np

from ravenry.imaging.compiled import jit

_MAX_CHOICES = 1 << 21


def count_subsets(
    values: np.ndarray, size: int, budget: float, tolerance: float
) -> tuple[float, float] | None:
    """How many subsets fall short of the greatest sum by exactly `budget`, and how many by less.

    `values` are in descending order. None means that there are too many to count.
    """
    costs = np.abs(values - values[size - 1])
    sides = np.where(np.arange(values.size) < size, -1, 1)
    order = np.argsort(-costs, kind="stable")
    halves = np.unique(values, return_inverse=True)[1][order] % 2
    lists = []
    for half in (0, 1):
        items = order[halves == half]
        balance, cost, ways = _list_choices(
            costs[items], sides[items], size, values.size - size, budget + tolerance, tolerance
        )
        if not balance.size:
            return None
        lists.append((balance, cost, ways))
    (balance, cost, ways), (other_balance, other_cost, other_ways) = lists
    equal = greater = 0.0
    for surplus in range(balance[0], balance[-1] + 1):
        own = slice(*np.searchsorted(balance, [surplus, surplus + 1]))
        other = slice(*np.searchsorted(other_balance, [-surplus, 1 - surplus]))
        cheaper = np.concatenate([[0.0], np.cumsum(other_ways[other])])
        left = budget - cost[own]
        under = cheaper[np.searchsorted(other_cost[other], left - tolerance, "left")]
        within = cheaper[np.searchsorted(other_cost[other], left + tolerance, "right")]
        greater += float(ways[own] @ under)
        equal += float(ways[own] @ (within - under))
    return equal, greater


@jit(fastmath=False)
def _list_choices(
    costs: np.ndarray,
    sides: np.ndarray,
    members: int,
    others: int,
    budget: float,
    tolerance: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every affordable way to swap some of these items, as (balance, cost, number of ways).

    An item's side is -1 if it would leave the greatest subset, and 1 if it would join. The balance
    is the joiners less the leavers. The arrays are sorted by balance and then cost, and are empty
    if the choices are too many.
    """
    balance, cost, ways = np.empty(1, np.int64), np.empty(1), np.empty(1)
    balance[0], cost[0], ways[0] = 0, 0.0, 1.0
    count = 1
    for item in range(costs.size):
        side, extra = sides[item], costs[item]
        if side < 0:
            members -= 1
        else:
            others -= 1
        new_balance = np.empty(2 * count, np.int64)
        new_cost, new_ways = np.empty(2 * count), np.empty(2 * count)
        skip = take = kept = 0
        while skip < count or take < count:
            if take == count or (
                skip < count
                and (balance[skip], cost[skip]) <= (balance[take] + side, cost[take] + extra)
            ):
                b, c, w = balance[skip], cost[skip], ways[skip]
                skip += 1
            else:
                b, c, w = balance[take] + side, cost[take] + extra, ways[take]
                take += 1
            if c > budget or b > members or -b > others:
                continue
            if kept and new_balance[kept - 1] == b and c - new_cost[kept - 1] <= tolerance / 4:
                new_ways[kept - 1] += w
            else:
                new_balance[kept], new_cost[kept], new_ways[kept] = b, c, w
                kept += 1
        balance, cost, ways, count = new_balance, new_cost, new_ways, kept
        if count > _MAX_CHOICES:
            count = 0
            break
    return balance[:count], cost[:count], ways[:count]

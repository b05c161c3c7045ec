"""Learn a model family's starting settings from the development tables.

    python -m benchmarks portfolio CACHE [--family NAME] [--draws 56] [--generations 3] [--write]

It adds random settings to CACHE, and then generations bred from the best. A network's takes about
15 s on two cores. From all that CACHE holds, it picks the one that adds most to a blend of those
picked before, for its cost, and repeats. Without new settings that takes seconds.
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np

from benchmarks.suite.families import NAMES, family_named
from benchmarks.suite.predictions import cached_entries, load, train
from hpsearch.final.plan import BLEND_CANDIDATES
from hpsearch.final.selection import blend_weights
from hpsearch.search.pruners.pruning import make_pruner
from hpsearch.spec.search import PrunerSpec
from hpsearch.spec.trial import State, Trial

A_GENERATION = 16
SHARES = np.array([0.1, 0.25, 0.5, 1], np.float32)
"""What a newcomer may take of the blend."""
USUAL_GAIN = 0.02
"""Larger gains count less and less, so that no one table decides."""
COST_POWER, PRICE_OF_THE_FIRST = 0.4, 0.2
BUDGETS = (3, 10, 30, 100)


def worth(table, rows):
    return np.arcsinh((table.log_error(table.both[0]) - table.log_error(rows)) / USUAL_GAIN)


def learn(tables, size):
    """Places among the entries, of which the first is the plain one."""
    costs = np.mean([np.log(table.seconds / table.seconds[0]) for table in tables], axis=0)
    alone = np.mean([worth(table, table.both) for table in tables], axis=0)
    order = [int(np.argmax(alone - PRICE_OF_THE_FIRST * costs))]
    blends = [table.both[order[0]] for table in tables]
    while len(order) < min(size, len(costs)):
        gains = np.array(
            [
                [worth(t, blend + share * (t.both - blend)) - worth(t, blend) for share in SHARES]
                for t, blend in zip(tables, blends, strict=True)
            ]
        )
        merits = gains.max(axis=1).clip(0).mean(axis=0) / np.exp(COST_POWER * costs)
        merits[order] = -1
        order.append(best := int(merits.argmax()))
        for n, (table, own) in enumerate(zip(tables, gains[:, :, best], strict=True)):
            share = SHARES[own.argmax()] * (own.max() > 0)
            blends[n] = blends[n] + share * (table.both[best] - blends[n])
    return order


def blend_error(table, places):
    """Its log ratio to the plain one's. Validation and test rows take turns to choose weights."""
    total = 0
    for choosing, scored in ((table.validation, table.test), (table.test, table.validation)):
        best = sorted(places, key=lambda n: table.log_error(choosing[n]))[:BLEND_CANDIDATES]
        blend = blend_weights(choosing[best], table.log_error) @ scored[best]
        total += len(blend) * (table.log_error(blend) - table.log_error(scored[0]))
    return total / table.both.shape[1]


def within(table, order, seconds):
    return order[: max(np.searchsorted(np.cumsum(table.seconds[order]), seconds), 1)]


def unpruned(family, table, order, startup):
    spec = PrunerSpec(startup=startup, warmup=family.warmup)
    pruner, complete = make_pruner(spec, "minimize", family.steps), []
    for place in order:
        steps, values = zip(*(curve := tuple(table.curves[place])), strict=True)
        bests = zip(steps, np.minimum.accumulate(values), strict=True)
        if not any(pruner.should_prune(place, step, best, best) for step, best in bests):
            pruner.learn(Trial(place, {}, State.COMPLETE, min(values), curve=curve))
            complete.append(place)
    return complete


def report(family, tables, order):
    def mean(errors):
        return f"{np.exp(np.mean(list(errors))):.3f}"

    halves = tables[::2], tables[1::2]
    others = [learn(half, family.size) for half in reversed(halves)]
    crossed = [(table, own) for half, own in zip(halves, others, strict=True) for table in half]
    print("| CPU seconds | The blend's error over the plain model's | Learnt on other tables |")
    print("|---|---|---|")
    for seconds in BUDGETS:
        own = mean(blend_error(t, within(t, order, seconds)) for t in tables)
        unseen = mean(blend_error(t, within(t, each, seconds)) for t, each in crossed)
        print(f"| {seconds} | {own} | {unseen} |")
    kept = [unpruned(family, table, order, startup=5) for table in tables]
    winners = [min(order, key=lambda n: min(v for _, v in table.curves[n])) for table in tables]
    cut = sum(winner not in own for winner, own in zip(winners, kept, strict=True))
    print(
        f"Pruning the portfolio by the median would cut the winner on {cut} of {len(tables)} "
        f"tables, and give {mean(map(blend_error, tables, kept))}."
    )


def candidates(cache, family):
    known = cached_entries(cache, family)
    entries = [family.plain, *(e for e in known if e != family.plain and family.holds(e))]
    return entries, load(cache, family, entries)


def main(given):
    cache, family = given.cache, family_named(given.family)
    draws = (family.drawn(random.Random(n)) for n in range(given.draws))
    train(cache, family, [family.plain, *draws])
    for _ in range(given.generations):
        entries, tables = candidates(cache, family)
        winners = [int(table.log_error(table.both).argmin()) for table in tables]
        parents = [entries[n] for n in learn(tables, family.size) + winners]
        rng = random.Random(len(entries))
        train(cache, family, [family.bred(parents, rng) for _ in range(A_GENERATION)])
    entries, tables = candidates(cache, family)
    order = learn(tables, family.size)
    print(f"{len(order)} of {len(entries)} settings.")
    report(family, tables, order)
    if given.write:
        family.file.write_text("[\n" + ",\n".join(json.dumps(entries[n]) for n in order) + "\n]\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("cache", type=Path, help="a folder outside the repository")
    parser.add_argument("--family", choices=NAMES, default="network")
    parser.add_argument("--draws", type=int, default=56)
    parser.add_argument("--generations", type=int, default=3)
    parser.add_argument("--write", action="store_true", help="replace the family's portfolio")
    main(parser.parse_args())

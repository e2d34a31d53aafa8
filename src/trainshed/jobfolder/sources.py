"""Makes one set of series out of a replica's sources and attempts. Pure functions."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence

from trainshed.agent.metrics.points import Source
from trainshed.jobfolder.points import Points
from trainshed.jobfolder.series import carry_on, count_on
from trainshed.spec.metrics import common_name

#: By source, run and name.
Attempt = Mapping[tuple[Source, str, str], Points]

_RANKS = {source: rank for rank, source in enumerate(Source)}
#: A folder that a tool names anew each time that it starts.
_STAMP = re.compile(r"\d\d[-:_.]\d\d[-:_.]\d\d|\d{6}|^version_\d+$")
_SPLIT = re.compile(r"(?<![a-z])(train|training|val|valid|validation|eval|test)(?![a-z])", re.IGNORECASE)


def combine(attempts: Sequence[Attempt], resumed_steps: Sequence[int | None]) -> dict[str, tuple[Source, Points]]:
    """Given oldest first. Of the sources that report one metric, under whatever name, only the best is kept."""
    parts: defaultdict[tuple[Source, str], Points] = defaultdict(Points)
    for series, resumed in zip(_named(attempts), resumed_steps, strict=True):
        # Until an attempt has gone beyond its checkpoint, it has replaced nothing but what it repeats.
        has_gone_on = resumed is not None and any(points.steps[-1] > resumed for points in series.values())
        for key in [*series, *(parts.keys() - series.keys() if has_gone_on else ())]:
            later = series.get(key, Points())
            is_counted_on = key[0] is Source.COUNTED and resumed is not None
            parts[key] = count_on(parts[key], later) if is_counted_on else carry_on(parts[key], later, resumed)
    best: dict[str, Source] = {}
    combined = {}
    for source, name in sorted(parts, key=lambda key: _RANKS[key[0]]):
        if parts[source, name].steps and best.setdefault(common_name(name), source) is source:
            combined[name] = source, parts[source, name]
    return combined


def _named(attempts: Sequence[Attempt]) -> list[dict[tuple[Source, str], Points]]:
    """A tag is put behind as much of its run's folder as tells it from the same tag in other runs."""
    lasting = [_lasting_runs(attempt) for attempt in attempts]
    runs_of: defaultdict[str, set[tuple[str, ...]]] = defaultdict(set)
    for runs in lasting:
        for (_, _, name), run in runs.items():
            runs_of[name].add(run)
    return [
        {
            (key[0], "/".join([*_telling(runs[key], runs_of[key[2]]), key[2]]) if key in runs else key[2]): points
            for key, points in attempt.items()
        }
        for attempt, runs in zip(attempts, lasting, strict=True)
    ]


def _lasting_runs(attempt: Attempt) -> dict[tuple[Source, str, str], tuple[str, ...]]:
    """Without time stamps, so that a later attempt carries on the same series; unless only they tell two apart."""
    whole = {key: tuple(filter(None, key[1].split("/"))) for key in attempt if key[0] is Source.TENSORBOARD}
    short = {key: tuple(part for part in run if not _STAMP.search(part)) for key, run in whole.items()}
    uses = Counter((run, key[2]) for key, run in short.items())
    return {key: run if uses[run, key[2]] == 1 else whole[key] for key, run in short.items()}


def _telling(run: tuple[str, ...], among: Collection[tuple[str, ...]]) -> tuple[str, ...]:
    first, last = min(among), max(among)
    shared = next((index for index, part in enumerate(first) if last[index : index + 1] != (part,)), len(first))
    # `train` stays even while it is alone, so that the name does not change when `validation` appears.
    return run[shared:] or (run[-1:] if run and _SPLIT.fullmatch(run[-1]) else ())

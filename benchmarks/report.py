"""Runs a table's measurements, printing each as a Markdown row as it comes."""

from dataclasses import replace
from statistics import geometric_mean

import numpy as np

from .inputs import Case, suite
from .jobs import TOO_SLOW
from .runner import figures_of

VALUE_TOLERANCE = 1e-9
HEADINGS = {
    "peak_mb": "peak MB",
    "score": "held-out score",
    "batch_seconds": "seconds",
    "row_seconds": "seconds",
    "pickle_mb": "MB",
    "difference": "largest difference in values",
    "kept": "columns kept",
    "member_seconds": "seconds a member",
    "table_bytes": "table as given, bytes a row",
    "peak_bytes": "peak above it, bytes a row",
    "member_bytes": "pickled member, bytes a row",
}


def print_row(*cells):
    print("|", " | ".join(map(_text, cells)), "|", flush=True)


def print_head(*headings):
    print()
    print_row(*headings)
    print_row(*["---"] * len(headings))


def _text(cell):
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}"
    return "" if cell is None else " ".join(str(cell).replace("|", "/").split())[:200]


def _ratio(figure, ours, theirs):
    """Their figure over ours, if both are there and positive."""
    a, b = ours.get(figure) or 0, theirs.get(figure) or 0
    return b / a if a > 0 and b > 0 else None


def _agreement(ours, theirs):
    if "values" not in ours or "values" not in theirs:
        return {}
    a, b = np.array(ours["values"]), np.array(theirs["values"])
    equal = np.allclose(a, b, rtol=0, atol=VALUE_TOLERANCE, equal_nan=True)
    return {
        "difference": np.nanmax(abs(a - b)),
        "note": "equal" if equal else "NOT EQUAL",
    }


def _case(table, entry, name, threads, options):
    members = None
    if name:
        members = table.members or suite(options.fresh)[name].members
        members = max(1, round(members * options.scale * entry.member_share))
    # randomForest has no threads, so its one measurement serves for every count.
    threads = 1 if entry.tool == "randomForest" else threads
    case = Case(entry.tool, entry.task, name, options.fresh, members, threads)
    return replace(case, **entry.changes)


def _run_input(table, name, threads, options):
    """Print the rows of one input. Returns each entry's figures, by label."""
    found = {}
    for entry in table.entries:
        if entry.tool not in options.tools:
            continue
        case = _case(table, entry, name, threads, options)
        if (entry.tool, name) in TOO_SLOW and not options.slow:
            figures = {"note": "left out as too slow; see --slow"}
        else:
            figures = figures_of(case, options.timeout)
        ours = found.get("skoob", {})
        found[entry.label] = figures = figures | _agreement(ours, figures)
        cells = [figures.get(figure) for figure in table.figures]
        cells += [_ratio(table.figures[0], ours, figures), figures.get("note")]
        print_row(name, case.members, case.threads, entry.label, *cells)
    return found


def _verdict(table, target, results):
    """The cells that judge one target, or None if nothing was there to compare."""
    if target.on_each:
        results = {n: found for n, found in results.items() if n in target.on_each}
    ratios, gaps = {}, []
    for name, found in results.items():
        ours = found.get("skoob", {})
        rivals = [
            (ratio, found[label].get("score"))
            for label in target.against
            if (ratio := _ratio(table.figures[0], ours, found.get(label, {})))
        ]
        if rivals:
            ratio, score = min(rivals, key=lambda rival: rival[0])
            ratios[name] = 1 / ratio if target.at_most else ratio
            if score is not None and ours.get("score") is not None:
                gaps.append(ours["score"] - score)
    if not ratios:
        return None
    mean = geometric_mean(ratios.values())
    worst = (max if target.at_most else min)(ratios, key=ratios.get)
    judged = ratios[worst] if target.on_each else mean
    met = judged <= target.bound if target.at_most else judged >= target.bound
    where = " on each" if target.on_each else ""
    return [
        ("best of " if len(target.against) > 1 else "") + ", ".join(target.against),
        f"{'at most' if target.at_most else 'at least'} {target.bound:g} times{where}",
        mean,
        "met" if met else "MISSED",
        f"{_text(ratios[worst])} {worst}",
        f"{len(ratios)} of {len(results)}",
        f"{np.mean(gaps):+.3f}" if gaps else None,
    ]


def run_table(table, options):
    """Print a table. Returns its verdicts, and whether skoob's side had a failure."""
    names = [name for name in table.inputs if name in options.inputs]
    no_tools = all(entry.tool not in options.tools for entry in table.entries)
    if no_tools or (table.inputs and not names):
        return [], False
    print(f"\n## {table.title}")
    headings = [HEADINGS.get(figure, figure) for figure in table.figures]
    print_head("input", "members", "threads", "tool", *headings, "over skoob", "note")
    verdicts, failed = [], False
    for threads in [table.threads] if table.threads else options.threads:
        results = {n: _run_input(table, n, threads, options) for n in names or [""]}
        failed |= any(r.get("skoob", {}).get("failed") for r in results.values())
        for target in table.targets:
            if cells := _verdict(table, target, results):
                verdicts.append([table.title, threads, *cells])
    print_verdicts(verdicts)
    return verdicts, failed


def print_verdicts(verdicts):
    if verdicts:
        print_head(
            *["job", "threads", "against", "target", "geometric mean", "verdict"],
            *["worst", "inputs", "skoob's score less theirs"],
        )
    for cells in verdicts:
        print_row(*cells)

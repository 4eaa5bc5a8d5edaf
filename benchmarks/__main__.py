"""Run skoob beside each installed peer and print Markdown tables."""

import argparse
import os
import platform
import sys

from .inputs import TUNED, suite
from .jobs import JOBS
from .report import print_verdicts, run_table
from .tools import TOOLS


def _among(choices):
    def parse(text):
        names = text.split(",")
        if unknown := [name for name in names if name not in choices]:
            message = f"no {', '.join(unknown)} among {', '.join(choices)}"
            raise argparse.ArgumentTypeError(message)
        return names

    return {"type": parse, "help": ", ".join(choices)}


def counts(text):
    return [int(count) for count in text.split(",")]


def _options():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", **_among(JOBS))
    add("--inputs", default=list(TUNED), **_among(TUNED))
    add("--tools", default=list(TOOLS), **_among(TOOLS))
    add("--threads", type=counts, default=[1, 2], help="default: 1,2")
    add("--fresh", action="store_true", help="inputs that skoob was not tuned on")
    add("--scale", type=float, default=1, help="multiplies every member count")
    add("--slow", action="store_true", help="also run the slowest peers on tall")
    add("--timeout", type=float, default=900, help="seconds for each measurement")
    options = parser.parse_args()
    options.jobs = [job for names in options.jobs for job in names] or list(JOBS)
    return options


def main():
    options = _options()
    versions = {name: TOOLS[name].version() for name in options.tools}
    present = {name: suite(options.fresh)[name].present for name in options.inputs}
    options.tools = [name for name in versions if versions[name]]
    options.inputs = [name for name in present if present[name]]

    print("# Benchmarks\n")
    print(f"- Command: `{' '.join(['python -m benchmarks', *sys.argv[1:]])}`")
    print(f"- Machine: {os.cpu_count()} cores, {platform.platform()}")
    print("- Tools:", ", ".join(f"{name} {versions[name]}" for name in options.tools))
    if absent := [name for name, found in (versions | present).items() if not found]:
        print("- Not found, so skipped:", ", ".join(absent))

    outcomes = [run_table(t, options) for job in options.jobs for t in JOBS[job]]
    if sum(bool(verdicts) for verdicts, _ in outcomes) > 1:
        print("\n## All targets")
        print_verdicts([cells for verdicts, _ in outcomes for cells in verdicts])
    return int(any(failed for _, failed in outcomes))


if __name__ == "__main__":
    sys.exit(main())

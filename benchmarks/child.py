"""Takes one measurement. Also a script, for a tool with an interpreter of its own."""

import json
import sys
import warnings
from importlib import import_module
from pathlib import Path

from joblib.externals.loky import get_reusable_executor
from threadpoolctl import threadpool_limits

from .inputs import Case
from .timing import Unsupported
from .tools import TOOLS


def run(case, path):
    """Write the case's figures to `path` as JSON; on failure, only a note."""
    # With so few members most tools warn of rows that were never out of bag.
    warnings.simplefilter("ignore")
    try:
        module = import_module(f"{__package__}.tools.{TOOLS[case.tool].module}")
        with threadpool_limits(case.threads):
            figures = getattr(module, case.task)(case)
    except Unsupported as reason:
        figures = {"note": str(reason)}
    except Exception as error:  # one failure must not end the run
        figures = {"note": f"failed: {type(error).__name__}: {error}", "failed": True}
    Path(path).write_text(json.dumps(figures))
    # Idle workers would keep this process alive for minutes.
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)


if __name__ == "__main__":
    run(Case(**json.loads(sys.argv[1])), sys.argv[2])

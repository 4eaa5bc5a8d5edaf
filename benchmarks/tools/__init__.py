"""One module per tool. Each task in it takes a `Case` and returns its figures."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from importlib import metadata


@dataclass(frozen=True)
class Tool:
    module: str
    package: str
    python: str | None = None  # an interpreter other than this one

    def version(self):
        """The installed version, or None."""
        if self.module == "r":
            code = f'cat(format(packageVersion("{self.package}")))'
            return _output("Rscript", "-e", code)
        if self.python:
            code = f"import importlib.metadata as m; print(m.version({self.package!r}))"
            return _output(self.python, "-c", code)
        try:
            return metadata.version(self.package)
        except metadata.PackageNotFoundError:
            return "(this checkout)" if self.package == "skoob" else None


def _output(*command):
    if shutil.which(command[0]):
        process = subprocess.run(command, capture_output=True, text=True, check=False)
        return process.stdout.strip()


TOOLS = {
    "skoob": Tool("skoob", "skoob"),
    "sklearn": Tool("sklearn", "scikit-learn"),
    "intelex": Tool("intelex", "scikit-learn-intelex"),
    "ydf": Tool("ydf", "ydf"),
    "ranger": Tool("r", "ranger"),
    "randomForest": Tool("r", "randomForest"),
    "imblearn": Tool("imblearn", "imbalanced-learn"),
    "pydvl": Tool("pydvl", "pyDVL", os.environ.get("SKOOB_PYDVL_PYTHON")),
    "boruta": Tool("boruta", "Boruta"),
}

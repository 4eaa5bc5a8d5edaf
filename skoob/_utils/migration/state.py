"""The saved form of an estimator, in which inner classes are tagged dicts."""

from typing import Any

type State = dict[str, Any]

TAG_KEY = "_skoob_part"

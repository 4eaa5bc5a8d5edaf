"""What is compared with what, on which inputs, against which target."""

from dataclasses import dataclass, field


class Entry:
    """A row of a table: a tool's task, with any changes to the job's case."""

    def __init__(self, tool, task, label=None, member_share=1, **changes):
        self.tool, self.task, self.label = tool, task, label or tool
        self.member_share, self.changes = member_share, changes


@dataclass
class Target:
    """A bound on a ratio to the best of the entries labelled `against`."""

    against: list[str]
    bound: float
    at_most: bool = False  # skoob's figure over theirs, not theirs over skoob's
    on_each: list[str] | None = None  # inputs that must each meet it, not the mean


@dataclass
class Table:
    title: str
    inputs: list[str]
    entries: list[Entry]  # the first is the one that the others are compared with
    targets: list[Target] = field(default_factory=list)
    figures: tuple[str, ...] = ("seconds", "peak_mb", "score")  # the first is compared
    threads: int | None = 1  # None for each count on the command line
    members: int | None = None  # None for the input's own count


def each(task, tools, **changes):
    return [Entry(tool, task, **changes) for tool in tools]


ARRAYS = ["small", "classes", "missing"]  # in both sets of inputs
SUITE = [*ARRAYS, "medium", "continuous", "wide", "regression", "strings"]
WITH_TALL = [*SUITE, "tall"]
PAIR = ["medium", "continuous"]
VALUES = ["values-small", "values-large"]
WITH_IMPORTANCE = ["ydf", "ranger", "randomForest"]
FORESTS = ["sklearn", "intelex", *WITH_IMPORTANCE]

# Pairs of a tool and an input that would take most of the run's time.
TOO_SLOW = {(tool, "tall") for tool in WITH_IMPORTANCE}

FOREST = Entry("skoob", "forest")
AND_SKLEARN = each("forest", ["skoob", "sklearn"])
UNDER_BAGGING = [
    Entry("skoob", "under_bagging"),
    Entry("imblearn", "balanced_bagging", "balanced bagging"),
    Entry("imblearn", "balanced_forest", "balanced forest, no OOB"),
]


def frozen_values(title, inputs, *targets, **changes):
    entries = each("frozen_values", ["skoob", "pydvl"], **changes)
    figures = ("seconds", "peak_mb", "difference")
    return Table(f"Data values over {title}", inputs, entries, list(targets), figures)


def scaling(of, bound, members, **changes):
    tenth = Entry("skoob", "forest", f"a tenth of the {of}", **changes)
    target = Target([tenth.label], bound, at_most=True)
    title = f"Ten times the {of}"
    return Table(title, PAIR, [FOREST, tenth], [target], members=members)


def start(title, bound, **changes):
    entries = [Entry("skoob", "start", **changes), Entry("sklearn", "start")]
    target = Target(["sklearn"], bound, at_most=True)
    title = f"A new process that fits a forest on iris, {title}"
    return Table(title, [], entries, [target], ("seconds",))


JOBS = {
    "fit": [
        Table(
            "Forest fit with out-of-bag score",
            WITH_TALL,
            each("forest", ["skoob", *FORESTS]),
            [
                Target(["intelex"], 3.5),
                Target(["sklearn"], 10),
                Target(FORESTS, 1, on_each=WITH_TALL),
            ],
            threads=None,
        )
    ],
    "importance": [
        Table(
            "Fit with permutation importance",
            SUITE,
            each("importance", ["skoob", *WITH_IMPORTANCE]),
            [Target(["ranger"], 12), Target(WITH_IMPORTANCE, 3)],
            threads=None,
        )
    ],
    "metrics": [
        Table(
            f"Fit with importance under {name}, against accuracy",
            ["missing", "medium", "strings"],
            [
                Entry("skoob", "importance", variant=name),
                Entry("skoob", "importance", "accuracy"),
            ],
            [Target(["accuracy"], 2, at_most=True)],
        )
        for name in ("f1", "average_precision")
    ],
    "under-bagging": [
        Table(
            "Under-bagging with out-of-bag score",
            ["rare", "rare-small"],
            UNDER_BAGGING,
            [
                Target([entry.label for entry in UNDER_BAGGING[1:]], 10),
                Target([UNDER_BAGGING[1].label], 15, on_each=["rare"]),
                Target([UNDER_BAGGING[2].label], 4, on_each=["rare"]),
            ],
            threads=None,
        )
    ],
    "values": [
        Table(
            "Fit with data values, bags of a fifth of the rows",
            VALUES,
            each("values", ["skoob", "pydvl"]),
            [Target(["pydvl"], 20), Target(["pydvl"], 15, on_each=VALUES)],
            threads=None,
        ),
        Table(
            "Bagged nearest neighbours with data values",
            VALUES[:1],
            each("values", ["skoob", "pydvl"], variant="knn"),
            [Target(["pydvl"], 1)],
            members=20,
        ),
    ],
    "predict": [
        Table(
            "Predicting the held-out rows (R's forests give labels)",
            WITH_TALL,
            each("forest", ["skoob", *FORESTS]),
            [Target(FORESTS, 2)],
            ("batch_seconds",),
            threads=None,
        ),
        Table(
            "Predicting one row",
            ARRAYS,
            AND_SKLEARN,
            [Target(["sklearn"], 20)],
            ("row_seconds",),
        ),
    ],
    "containers": [
        Table(
            f"Predicting one row from {container}, against an array",
            ["houses"],
            [
                Entry("skoob", "one_row", variant=container),
                Entry("skoob", "one_row", "array", variant="array"),
            ],
            [Target(["array"], 10, at_most=True)],
            ("row_seconds",),
        )
        for container in ("pandas", "polars", "dicts")
    ],
    "sparse": [
        Table(
            "Fit on sparse word counts",
            ["words"],
            AND_SKLEARN,
            [Target(["sklearn"], 3)],
        ),
        Table(
            "Predicting from sparse word counts",
            ["words"],
            AND_SKLEARN,
            [Target(["sklearn"], 1)],
            ("batch_seconds",),
        ),
    ],
    "many-classes": [
        Table(
            "Many classes on continuous columns",
            ["many-classes"],
            each("forest", ["skoob", "intelex"]),
            [Target(["intelex"], 3)],
        )
    ],
    "entropy": [
        Table(
            "Entropy against Gini",
            [*ARRAYS, *PAIR],
            [
                Entry("skoob", "forest", variant="entropy"),
                Entry("skoob", "forest", "Gini"),
            ],
            [Target(["Gini"], 1.5, at_most=True)],
        )
    ],
    "threads": [
        Table(
            "Two threads against one",
            WITH_TALL,
            [FOREST, Entry("skoob", "forest", "one thread", threads=1)],
            [Target(["one thread"], 1.8)],
            threads=2,
        )
    ],
    "pickle": [
        Table(
            "Pickled forest",
            SUITE,
            AND_SKLEARN,
            [Target(["sklearn"], 0.25, at_most=True)],
            ("pickle_mb",),
        )
    ],
    "memory": [
        Table(
            "Peak memory of a fit",
            ["tall"],
            AND_SKLEARN,
            [Target(["sklearn"], 1, at_most=True)],
            ("peak_mb",),
            threads=None,
        )
    ],
    "scaling": [
        scaling("rows", 15, None, row_share=0.1),
        scaling("members", 11, 20, member_share=0.1),
    ],
    "start": [
        start("kernels cached", 1.5),
        start("empty cache", 10, variant="empty"),
    ],
    "curve": [
        Table(
            "Fit with the whole error curve, against a fit with one score",
            PAIR,
            [
                Entry("skoob", "curve"),
                Entry("skoob", "forest", "plain forest"),
                Entry("sklearn", "forest"),
            ],
            [
                Target(["sklearn"], 5, on_each=PAIR),
                Target(["plain forest"], 1.1, at_most=True),
            ],
        )
    ],
    "frozen": [
        Table(
            "Error curve over a fitted scikit-learn forest",
            VALUES[1:],
            [
                Entry("skoob", "frozen_curve"),
                Entry("sklearn", "predict_training_rows", "predict_proba"),
            ],
            [Target(["predict_proba"], 1)],
            ("seconds", "peak_mb"),
            members=20,
        ),
        Table(
            "Importance over a fitted scikit-learn forest",
            VALUES[1:],
            each("frozen_importance", ["skoob", "sklearn"]),
            [Target(["sklearn"], 10)],
            ("seconds", "peak_mb"),
            members=20,
        ),
        frozen_values("a fitted forest", VALUES[1:], Target(["pydvl"], 6)),
        frozen_values("a fitted regression forest", ["values-regression"]),
        frozen_values("bagged neighbours", VALUES[:1], variant="knn", member_share=0.2),
    ],
    "bagged-forests": [
        Table(
            "Under-bagging with a forest of 100 trees as each member",
            ["rare-cluster"],
            [
                Entry("skoob", "under_bagging", variant="forests"),
                Entry("imblearn", "balanced_bagging", variant="forests"),
            ],
            [Target(["imblearn"], 20)],
        )
    ],
    "search": [
        Table(
            "Twelve candidates; another algorithm: one fit each, to five folds",
            ["search"],
            each("search", ["skoob", "sklearn"]),
            [Target(["sklearn"], 20)],
        )
    ],
    "warm-starts": [
        Table(
            "Warm starts of ten members each",
            ["medium"],
            [Entry("skoob", "warm_starts"), Entry("skoob", "curve", "one fit")],
            [Target(["one fit"], 2, at_most=True)],
            members=500,
        )
    ],
    "columns": [
        Table(
            "A shallow tree with its importance, among 5,000 columns",
            ["columns"],
            [
                Entry("skoob", "importance_per_member"),
                Entry(
                    "skoob", "importance_per_member", "50 columns", column_share=0.01
                ),
            ],
            # A cost that followed the table's width would give 100.
            [Target(["50 columns"], 3, at_most=True)],
            ("member_seconds", "seconds", "peak_mb"),
        )
    ],
    "selection": [
        Table(
            "Selecting columns; another algorithm: one default fit, to Boruta's many",
            ["selection"],
            each("selection", ["skoob", "boruta"]),
            [Target(["boruta"], 20)],
            ("seconds", "peak_mb", "kept"),
        )
    ],
    "cluster": [
        Table(
            "What a worker holds, sends back and spends",
            PAIR,
            [
                Entry("skoob", "cluster"),
                Entry("skoob", "cluster", "a tenth of the rows", row_share=0.1),
            ],
            figures=("member_seconds", "table_bytes", "peak_bytes", "member_bytes"),
            members=12,
        )
    ],
}

"""Out-of-bag scores by row and by group, beside cross-validation by group."""

from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import GroupKFold, cross_val_predict

from benchmarks import datasets
from skoob import ForestClassifier, ForestRegressor

CASES = [
    ("vowel", "speaker", ForestClassifier, accuracy_score),
    ("parkinsons_telemonitoring", "subject", ForestRegressor, r2_score),
]

if __name__ == "__main__":
    print("| set | by row | by group | GroupKFold(5), pooled |\n|---|---|---|---|")
    for name, column, kind, metric in CASES:
        X, y = datasets.load(name)
        groups, forest = X.pop(column), kind(300, random_state=0)
        held_out = cross_val_predict(forest, X, y, groups=groups, cv=GroupKFold(5))
        scores = [forest.fit(X, y, groups=by).oob_score_ for by in (None, groups)]
        print(f"| {name} |", *(f"{s:.3f} |" for s in [*scores, metric(y, held_out)]))

"""The linear model that DeepASD has to beat."""

from collections.abc import Mapping, Sequence
from itertools import repeat
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold

from deepasd.estimator import FEWEST_IN_CLASS, ModalityClassifier
from tlsdl.compute.arrays import Array


class LinearBaseline(ModalityClassifier):
    """Logistic regression on the very inputs that DeepASD's networks get, its penalty chosen by inner folds.

    On edges alone it is a ridge classifier whose scores are turned into probabilities. The arguments are those of
    `DeepASDClassifier`. It does not need PyTorch.
    """

    def __init__(self, modalities: Mapping[str, Any], *, tangent: Sequence[str] = ()) -> None:
        self.modalities = modalities
        self.tangent = tangent

    def _fit(self, inputs: list[Array], labels: Array) -> dict[str, Any]:
        folds = StratifiedKFold(FEWEST_IN_CLASS, shuffle=True, random_state=0)
        search = GridSearchCV(
            LogisticRegression(max_iter=1000), {"C": np.logspace(-2, 2, 9)}, scoring="neg_log_loss", cv=folds
        )
        best = search.fit(np.hstack(inputs, dtype=np.float64), labels).best_estimator_
        return {"slopes": best.coef_[0], "intercept": best.intercept_}

    def _upgrade(self) -> None:
        for modality in self.preparation_:
            modality.conceal(repeat(0))  # The file does not tell which categories are rare.

    def _probability(self, inputs: list[Array]) -> Array:
        return expit(np.hstack(inputs) @ self.state_["slopes"] + self.state_["intercept"])

"""A scikit-learn face for `tlsdl.fit`."""

from typing import Any, Literal, Self

from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tlsdl.api import fit
from tlsdl.compute.arrays import Array


class TLSDL(TransformerMixin, BaseEstimator):
    """Networks as a transformer, whose samples are subjects. The parameters are `tlsdl.fit`'s.

    `options` is a dict of any others of them. After `fit`, `components_` holds the group's maps (K1 × voxels),
    `components_img_` the same as an image, and `result_` the whole result.
    """

    def __init__(
        self,
        K1: int | Literal["auto"] = 20,
        *,
        preset: Literal["default", "paper"] = "default",
        mask: Any = None,
        t_r: float | None = None,
        smoothing_fwhm: float | None = None,
        n_jobs: int | None = None,
        random_state: int = 0,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.K1 = K1
        self.preset = preset
        self.mask = mask
        self.t_r = t_r
        self.smoothing_fwhm = smoothing_fwhm
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.options = options

    def fit(self, X: Any, y: Any = None, **per_run: Any) -> Self:
        """`X` has one entry a subject; `per_run` are options that go with these runs, such as `confounds`."""
        parameters = self.get_params(deep=False)
        options = parameters.pop("options") or {}
        self.result_ = fit(X, **parameters | options | per_run)
        self.components_ = self.result_.group.maps
        return self

    def transform(self, X: Any, **per_run: Any) -> list[Array]:
        """Each subject's raw time courses (frames × K1), the ones to use for connectivity and statistics."""
        check_is_fitted(self)
        found = self.result_.transform(X, **{"t_r": self.t_r, "n_jobs": self.n_jobs} | per_run)
        return [subject.raw_time_courses for subject in found.subjects]

    def fit_transform(self, X: Any, y: Any = None, **per_run: Any) -> list[Array]:
        """Fit, and give each subject's raw time courses without reading the runs again."""
        return [subject.raw_time_courses for subject in self.fit(X, **per_run).result_.subjects]

    @property
    def components_img_(self) -> Any:
        return self.result_.space.to_image(self.components_, list(self.result_.components["name"]))

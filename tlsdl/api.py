"""`fit`, `apply`, `load`, their `Result`, `describe` and `match`: the one place that knows every package below it."""

from dataclasses import fields, replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from tlsdl.cohort import Method, check_setting
from tlsdl.compute.workers import Workers
from tlsdl.errors import InputError
from tlsdl.inputs.ica_folders import ica_maps
from tlsdl.inputs.sources import is_path, one_path
from tlsdl.inputs.spaces.base import numbered
from tlsdl.layers.fixed import Fixed
from tlsdl.layers.preset import Default
from tlsdl.pipeline import decompose
from tlsdl.preprocessing.study import open_study
from tlsdl.quality import checks, description, labelling
from tlsdl.results import denoising, layout, loading, saving
from tlsdl.results.destination import settle
from tlsdl.results.records import ResultRecord
from tlsdl.stats import fsl_export
from tlsdl.stats.matching import Match, match_networks

Auto = Literal["auto"]
describe = description.describe


class Result(ResultRecord):
    __doc__ = ResultRecord.__doc__

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False, report: bool = False) -> Path:
        """Write a BIDS-style derivative that `tlsdl.load` reads back whole, with report.html if `report`.

        A failed write changes nothing. An earlier result is replaced only if `overwrite`, and other files never are.
        """
        with saving.reserve(folder, overwrite, report) as destination:
            return saving.write_result(self, destination, self.report if report else None)

    def report(self, path: str | PathLike[str] = "report.html", *, subjects: Any = None) -> Path:
        """Write one self-contained page on which to judge every network and scan, and to mark noise.

        `subjects` are the names, or positions from 0, of the people whose maps the page holds. By default they are
        those with a warning and a spread of the others, as many as there is room for.
        """
        from tlsdl.report import write_report

        if "noise_match" not in self.quality:  # Results in formats 1 and 2 were saved without these checks.
            checks.check_scans(self)
        if not description.is_described(self):
            description.describe_result(self)
        return write_report(self, path, subjects)

    def transform(self, runs: Any, **options: Any) -> "Result":
        """These networks in new people, whose runs are cleaned as the fit's were. See `tlsdl.apply`."""
        return apply(self, runs, **options)

    denoise = denoising.denoise
    export = fsl_export.export
    label = labelling.label


def load(folder: str | PathLike[str]) -> Result:
    """The result that `Result.save` or the command line wrote into `folder`, which must stay there while in use."""
    return Result(**vars(loading.load(folder)))


def fit(
    runs: Any,
    K1: int | Auto,
    *,
    preset: Literal["default", "paper"] = "default",
    method: Method | None = None,
    mask: Any = None,
    mesh: Any = None,
    names: list[str] | None = None,
    t_r: Any = None,
    smoothing_fwhm: float | None = None,
    high_pass: float | Auto | None = "auto",
    low_pass_fwhm: float | Auto | None = "auto",
    standardize: bool | Auto = "auto",
    confounds: Any = None,
    confound_strategy: Any = None,
    dummy_frames: int = 0,
    censor: Any = None,
    max_displacement: float | None = None,
    events: Any = None,
    convolve: bool = True,
    temporal_priors: Any = None,
    spatial_priors: Any = None,
    n_jobs: int | None = None,
    random_state: int = 0,
    work_dir: str | PathLike[str] | None = None,
    client: Any = None,
    progress: bool = False,
    **settings: Any,
) -> Result:
    """Separate a cohort's scans into networks: a sparse map and a time course for each, for the group and each person.

    Parameters
    ----------
    runs
        One entry a subject: an array (frames × voxels), a path, a nibabel image, or a list of such runs. A dict names
        the subjects. Files with the same BIDS `sub-` label are one subject's runs.
    K1
        The most networks to find, or "auto". Rows that the data do not fill are flagged absent.
    preset, method, **settings
        "default" or "paper", with that preset's settings as keywords; or any other `tlsdl.cohort.Method`.
    mask, mesh
        An image (automatic if not given), or for arrays a boolean grid whose true cells are the columns in C order.
        `mesh` gives surface data their geometry.
    names
        The subjects' names; by default from the files.
    t_r
        Seconds between frames; by default from the sidecar, then the header.
    smoothing_fwhm, high_pass, low_pass_fwhm, standardize
        Spatial smoothing in mm, a DCT high-pass in Hz, a Gaussian low-pass in seconds, and whether to weight voxels by
        their noise for the fit (results are in the data's units either way). "auto" filters images at 1/150 Hz and
        1 s, leaves arrays unfiltered, and weights both.
    confounds, confound_strategy, dummy_frames, censor, max_displacement
        Regressors to remove and frames to leave out. Options that differ between runs take the shape of `runs`.
    events, temporal_priors, convolve
        Events files or regressors. `events` are only recorded, for labels and statistics; `temporal_priors` also guide
        the fit. Both are convolved with the haemodynamic response unless `convolve` is False.
    spatial_priors
        Templates that guide the fit. Each keeps its row and name, so K1 is raised to their number if it is less.
    n_jobs, client, work_dir
        Cores to use (all by default), or a Dask client. Cleaned runs kept in `work_dir` are reused by later fits.
    random_state
        The seed of methods that have a random step. The default preset has none.
    progress
        Show progress bars on a terminal.

    >>> from simulation import simulate
    >>> cohort = simulate(rho=6)
    >>> fit(cohort.runs, K1=12, mask=cohort.mask).group.maps.shape
    (12, 2500)
    """
    method = _choose(preset, method, settings)
    check_setting("K1", K1, int | Auto)
    check_setting("random_state", random_state, int, least=0)
    if events is not None and temporal_priors is not None:
        raise InputError("Give events or temporal_priors, not both: temporal priors are recorded as the events too.")
    with Workers(n_jobs, client, progress) as workers:
        study = open_study(
            runs, mask=mask, mesh=mesh, names=names, t_r=t_r, smoothing_fwhm=smoothing_fwhm, high_pass=high_pass,
            low_pass_fwhm=low_pass_fwhm, standardize=standardize, confounds=confounds,
            confound_strategy=confound_strategy, dummy_frames=dummy_frames, censor=censor,
            max_displacement=max_displacement, events=events if temporal_priors is None else temporal_priors,
            convolve=convolve, workers=workers,
        )  # fmt: skip
        templates = None if spatial_priors is None else study.space.sample(spatial_priors)
        recorded = {"random_state": int(random_state), "n_jobs": n_jobs, "temporal_priors": temporal_priors is not None}
        recorded["spatial_priors"] = templates is not None
        return Result(**vars(decompose(study, method, K1, templates, workers, work_dir, recorded)))


def apply(
    model: Any,
    runs: Any,
    *,
    n_jobs: int | None = None,
    work_dir: str | PathLike[str] | None = None,
    client: Any = None,
    progress: bool = False,
    **options: Any,
) -> Result:
    """Find known networks in people who were not in the fit. Nobody's result depends on who else is given.

    `model` is a `Result` or its folder, whose voxels and cleaning are reused, or a fixed atlas: the output folder of
    MELODIC or GIFT, a 4-D image of maps, a 3-D image of labels, or an array (networks × voxels). `options` are `fit`'s
    for reading and cleaning. The components keep the model's order, signs and names.
    """
    is_folder, model = _is_folder(model), _opened(model)
    fitted = isinstance(model, Result)
    if fitted:
        _require_confounds(model, options)
        options = {"space": model.space, **model.settings["cleaning"], **options}
    with Workers(n_jobs, client, progress) as workers:
        study = open_study(runs, workers=workers, **options)
        if fitted:
            maps, names = model.group.weighted_maps, list(model.components["name"])
            # Only the default preset learns a smoothing, and other methods' thresholds mean something else.
            known = model.settings["method_settings"] | model.settings["learned"]
            method = Fixed(*(known[field.name] for field in fields(Fixed))) if "band_sigma" in known else Fixed()
        else:
            maps, names = study.space.sample(model)
            names = numbered("IC", len(maps)) if is_folder else names
            method = Fixed()
        group = model.group if fitted else None
        recorded = {"random_state": 0, "n_jobs": n_jobs, "temporal_priors": False}
        result = decompose(study, method, len(maps), (maps, names), workers, work_dir, recorded, group)
    if fitted:
        result.group = replace(model.group, time_courses=result.group.time_courses)
        result.components[["stability", "noise"]] = model.components[["stability", "noise"]]
        checks.check_stability(result)
        description.describe_result(result, model)
        seen = {checksum for person in model.settings["inputs"] for checksum in person.get("checksums", ())}
        for person in result.settings["inputs"]:
            person["in_model"] = not seen.isdisjoint(person["checksums"])
    return Result(**vars(result))


def match(a: Any, b: Any) -> Match:
    """Pair two sets of networks by the correlation of their maps, and find those that split or merge.

    Parameters
    ----------
    a, b
        Each is a `Result` or its folder, the output folder of MELODIC or GIFT, an image of maps or of labels, or an
        array (networks × voxels). Volumes on different grids are resampled. A result's unthresholded maps are used.

    Returns
    -------
    Match
        With a `table` of pairs, splits and merges, and all the `correlations`. `plotting.plot_match` draws it.

    Examples
    --------
    >>> match("out", "groupmelodic.ica").table  # doctest: +SKIP
    """
    return match_networks(_opened(a), _opened(b))


def _is_folder(source: Any) -> bool:
    return is_path(source) and one_path(source).is_dir()


def _opened(source: Any) -> Any:
    """A folder as its result, or as the files of another program's maps. Anything else passes through."""
    if not _is_folder(source):
        return source
    folder = one_path(source)
    settle(folder)
    if (folder / layout.MANIFEST).exists():
        return load(folder)
    if files := ica_maps(folder):
        return files
    raise InputError(
        f"{folder} holds no tlsdl result ({layout.MANIFEST}), and no maps of MELODIC (melodic_IC) or GIFT "
        "(*_mean_component_ica_s_all_). Give the folder that does, or an image of maps."
    )


def _require_confounds(model: Result, options: dict[str, Any]) -> None:
    """Noise that the model never saw would go into the time courses, and look like a difference between people."""
    cleaned = any(any(subject["confounds"]) for subject in model.settings["inputs"])
    if cleaned and options.get("confounds") is None and options.get("confound_strategy") != "none":
        raise InputError(
            "The model's runs had confounds regressed out. Give these runs' tables too, in confounds (--confounds), "
            'or do without by confound_strategy="none" (--confound-strategy none).'
        )


def _choose(preset: str, method: Method | None, settings: dict[str, Any]) -> Method:
    if preset not in ("default", "paper"):
        raise InputError(f'preset is "default" or "paper", not {preset!r}.')
    if method is not None and preset != "default":
        raise InputError("Give a preset or a method, not both.")
    if isinstance(method, str):
        raise InputError(f"To choose a method by name, call baselines.fit(runs, K1, method={method!r}).")
    if preset == "paper":
        from tlsdl.paper import Paper

        method = Paper()
    given: Any = Default if method is None else method
    chosen: Method = given() if isinstance(given, type) else given
    known = [field.name for field in fields(chosen)]
    if unknown := sorted(set(settings) - set(known)):
        raise InputError(f"{unknown[0]} is no option of fit. The {chosen.name} method's own are {', '.join(known)}.")
    return replace(chosen, **settings)

"""`eigenfit grid` and `eigenfit coefficients`: a model on the globe, for other tools."""

from pathlib import Path
from typing import cast

from eigenfit._cli.applying import load_estimator
from eigenfit._cli.dataset import writing
from eigenfit._estimators.harmonic import HarmonicRegressor
from eigenfit._harmonics.dense import Normalization
from eigenfit._io.coefficients import write_coefficients
from eigenfit._io.grids import Grid, predicts_from_sites, write_csv, write_netcdf


def grid(
    path: Path, spacing: float, region: str, out: Path, *, with_std: bool, units: str | None
) -> None:
    points, suffix = Grid.of(spacing, *_edges(region)), out.suffix.lower()
    if suffix not in (".nc", ".csv"):
        raise ValueError("A grid is written as netCDF or as CSV. End --out in .nc or .csv.")
    if units is not None and suffix == ".csv":
        raise ValueError("A CSV file has no place for --units. Leave it out, or end --out in .nc.")
    model = load_estimator(path)
    if not predicts_from_sites(model):
        raise ValueError(
            f"{path} does not predict from a site on the globe alone. Run `eigenfit fit` on a "
            "latitude and a longitude only, or in Python fit on `from_lat_lon(lat, lon)`. Or list "
            "the points in a file for `eigenfit predict`."
        )
    with writing(out, sparing=[path]) as file:
        if file and suffix == ".csv":
            write_csv(model, points, file, with_std=with_std)
        elif file:
            write_netcdf(model, points, file, with_std=with_std, units=units)


def coefficients(path: Path, normalization: str, out: Path, *, with_std: bool) -> None:
    model = load_estimator(path)
    if not isinstance(model, HarmonicRegressor) or model.n_features_in_ != 3:
        raise ValueError(
            f"{path} holds no harmonics on the globe. Fit a latitude and a longitude with --model "
            "harmonic."
        )
    with writing(out, sparing=[path]) as file:
        if file:
            write_coefficients(model, cast(Normalization, normalization), file, with_std=with_std)


def _edges(region: str) -> tuple[float, float, float, float]:
    try:
        west, east, south, north = map(float, region.split(","))
    except ValueError:
        raise ValueError(
            f"--region must be four numbers, W,E,S,N, such as -30,60,20,75; got {region!r}."
        ) from None
    return west, east, south, north

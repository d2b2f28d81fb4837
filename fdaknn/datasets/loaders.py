"""Loaders of public data sets."""

from importlib.resources import files

import pandas as pd

from fdaknn._curves.curves import Curves
from fdaknn._frames.fdatagrid import to_fdatagrid


def load_tecator() -> pd.DataFrame:
    """Load the near-infrared spectra of 215 meat samples, with their composition.

    The standard split trains on the first 160 rows and tests on the other 55. Twenty-two rows
    duplicate earlier ones. The data were recorded on a Tecator Infratec Food and Feed Analyzer;
    publications should name the instrument and the company. The full terms are in
    `frame.attrs["notice"]`.

    Returns
    -------
    DataFrame
        `fat`, `water` and `protein` in percent, and `absorp`, the absorbance at 100
        wavelengths from 850 to 1050 nm.

    Examples
    --------
    >>> import fdaknn as fk
    >>> fk.datasets.load_tecator().shape
    (215, 4)
    """
    data_directory = files("fdaknn.datasets")
    with (data_directory / "tecator.csv").open() as file:
        table = pd.read_csv(file)
    meat, spectra = table.iloc[:, :3].copy(), table.iloc[:, 3:]
    values, grid = spectra.to_numpy()[:, :, None].copy(), spectra.columns.to_numpy(dtype=float)
    meat["absorp"] = to_fdatagrid(Curves(values, grid, "Wavelength (nm)", ("Absorbance",)))
    meat.attrs["notice"] = (data_directory / "tecator-notice.txt").read_text()
    return meat


def load_elnino() -> pd.Series:
    """Load the monthly sea surface temperature of the Niño 1+2 region, 1950 to 2010, in °C.

    The data are NOAA's, in the public domain, as statsmodels ships them.

    Returns
    -------
    Series
        732 values, indexed by the first day of each month.

    Examples
    --------
    >>> import fdaknn as fk
    >>> sst = fk.datasets.load_elnino()
    >>> yearly_curves = fk.fdata(sst.to_numpy().reshape(-1, 12))
    >>> len(yearly_curves)
    61
    """
    from statsmodels.datasets import elnino

    yearly_table = elnino.load_pandas().data.set_index("YEAR")
    start = f"{yearly_table.index[0]:.0f}-01-01"
    months = pd.date_range(start, periods=yearly_table.size, freq="MS")
    return pd.Series(yearly_table.to_numpy().ravel(), index=months, name="sst")

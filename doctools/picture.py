"""Draws the README's picture: `python -m doctools.picture`."""

from importlib.resources import files

import numpy as np

import reshuffle as rs
from doctools.pages import DOCS

lines = files("reshuffle").joinpath("data/plant_growth.csv").read_text("utf-8").splitlines()
control, _, treated = np.loadtxt(lines, delimiter=",", unpack=True)
ax = rs.two_sample_test(treated, control, n_resamples=np.inf).plot()
ax.set_title("Do treated plants weigh more? All 184,756 relabellings of 20 plants")
ax.figure.set_size_inches(7, 3.4)
ax.figure.savefig(DOCS / "null_distribution.png", dpi=130)

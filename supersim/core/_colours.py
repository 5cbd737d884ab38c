"""The colours of species, in their order in a model."""

import numpy as np

# Okabe and Ito's palette, which colour-blind readers can tell apart, less its pale yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333")


def rgb(colour: str) -> np.ndarray:
    """From 0 to 255."""
    return np.array(list(bytes.fromhex(colour[1:])), float)

"""The fit of Wilson coefficients to rare B decays; its measurements and predictions lie beside."""

from pathlib import Path

from pdfbayes.models.b_decays.program import Predictions, b_decays_model

MEASUREMENTS = Path(__file__).with_name("measurements.csv")
POLYNOMIALS = Path(__file__).with_name("polynomials.json")

__all__ = ["MEASUREMENTS", "POLYNOMIALS", "Predictions", "b_decays_model"]

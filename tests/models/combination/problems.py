"""Combinations that are read and solved by least squares, without sampling."""

from pdfbayes.models.combination.fitting import read
from pdfbayes.models.combination.problem import Problem
from pdfbayes.models.combination.results import classical
from pdfbayes.models.combination.settings import CombinationSettings


def problem(data, **settings):
    return Problem.of(read(CombinationSettings.parse({"data": data, **settings})))


def estimates(data, **settings):
    found = classical(problem(data, **settings))["least_squares"]["estimates"]
    return {name: (each["value"], each["error"]) for name, each in found.items()}

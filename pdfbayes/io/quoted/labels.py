"""What the label of an error says about it."""

import re
from typing import Literal

Kind = Literal["stat", "total", "systematic"]  # a total is not split into the other two

_STAT = {"stat", "stats", "statistic", "statistics", "statistical", "staterr", "staterror", "estat"}
_SYS = {"sys", "syst", "systs", "systematic", "systematics"}
_TOTAL = {"tot", "total", "sum"}
_ERROR = {"err", "error", "errors", "unc", "uncert", "uncertainty", "uncertainties", "sigma"}
_SIMULATION = {"mc", "monte", "sim", "simulation", "simulated", "template", "templates"}
# Words that leave it open what an error comes from
_NEUTRAL = _ERROR | _TOTAL | {"e", "d", "delta", "δ", "σ", "rm", "mathrm", "text", "abs", "rel"}
_NEUTRAL |= {"absolute", "relative", "exp", "experimental", "uncor", "uncorr", "uncorrelated"}
_OF_DATA = {"data", "observed", "poisson", "cor", "corr", "correlated", "from", "of", "the", "only"}


def words_of(label: str) -> list[str]:
    """Return the words of "Data stat.", "data_stat" or "DataStat", in lower case."""
    return re.findall(r"[δσ]|[^\W\d_]+", re.sub(r"(?<=[a-zC])(?=[A-Z])", " ", label).lower())


def kind_of(label: str) -> Kind:
    """Say whether an error is the data's statistical one, a total or a systematic one.

    The statistical error of a simulation, or of another measurement as in "JES stat", does not
    fall with more data and is quoted among the systematic ones. So it is here.
    """
    words = [word for word in words_of(label) if word not in _NEUTRAL]
    if not words:  # but "error (2)" is one of several
        is_bare = {*words_of(label)} & (_ERROR | _TOTAL) and not re.search(r"\d", label)
        return "total" if is_bare else "systematic"
    if _SYS & {*words}:
        is_both = _STAT & {*words} and re.search(r"[+⊕&]|\band\b|oplus", label)
        return "total" if is_both and {*words} <= _STAT | _SYS | {"and", "oplus"} else "systematic"
    is_stat = words[0] in _STAT or (_STAT & {*words} and {*words} <= _STAT | _OF_DATA)
    return "stat" if is_stat and not _SIMULATION & {*words} else "systematic"


def is_sum(label: str) -> bool:
    """Say whether an error claims to add up others."""
    return kind_of(label) == "total" or bool(_TOTAL & {*words_of(label)})


def is_quoted_apart(label: str) -> bool:
    """Say whether an error is of a kind that totals often leave out, such as the luminosity's."""
    return not is_sum(label) and any(re.match("lum|norm|beam", word) for word in words_of(label))


def may_be_statistical(label: str) -> bool:
    """Say whether an error speaks of statistics, without saying that it is systematic."""
    return bool(_STAT & {*words_of(label)}) and not _SYS & {*words_of(label)}


def is_no_error(label: str) -> bool:
    """Say whether a label promises something else than one standard deviation."""
    is_variance = {*words_of(label)} - _STAT - _SYS - _NEUTRAL in ({"variance"}, {"squared"})
    return is_variance or bool(re.search(r"\b9[\d.]+\s*%\s*c|\b[2-9]\s*(σ|sigma)", label, re.I))


def says_relative(label: str) -> bool:
    """Say whether a label promises fractions of the values, as in "rel. stat" or "lumi (%)"."""
    words = {*words_of(label)}
    marks = words & {"rel", "relative", "frac", "fractional"}
    is_bare = words - marks <= _STAT | _SYS | _NEUTRAL | {"lumi", "luminosity"}
    return bool((marks and is_bare) or re.search(r"[(\[](%|(rel|frac)\w*\.?)[)\]]$", label, re.I))

"""A small search, and what the tests of 0νββ fits share."""

from pdfbayes.models.double_beta.inputs import read
from pdfbayes.models.double_beta.settings import DoubleBetaSettings

K = 5.498067e-3
PARTITIONS = (
    "detector,start,end,exposure,efficiency,efficiency_sigma,width,width_sigma,bias,bias_sigma\n"
)
PARTITIONS += (
    "A,0,10,60,0.6,0.06,1.5,0.3,0.4,0.5\nA,11,20,0,0.6,0.06,1.5,0.3,0,0\n"
    "B,0,20,40,0.7,0.05,1,0.1,0,0.2\n"
)
EVENTS = (
    "detector,timestamp,energy\nA,1,2038.1\nA,2,2039.9\nB,15,2039.3\nB,3,1990\nA,5,2077\nB,4,2500\n"
)


def inputs_of(**settings):
    return read(DoubleBetaSettings.parse(settings))


def exact(**settings):
    inputs = inputs_of(**settings)
    return inputs.quadrature(inputs.partition, inputs.energy)

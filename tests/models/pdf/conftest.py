import pytest

import pdfbayes as pb
from pdfbayes.models.pdf.problem import prepare
from pdfbayes.models.pdf.settings import PdfSettings
from tests.models.pdf.linear import (
    LINEAR,
)


@pytest.fixture(scope="session")
def problem():
    return prepare(PdfSettings.parse({}))


@pytest.fixture(scope="session")
def linear():
    return pb.fit_pdf(**LINEAR, ess=4000)

"""Parametrisations of xf at the input scale."""

from pdfbayes.models.pdf.forms.base import Form
from pdfbayes.models.pdf.forms.nodal import MRST, NODAL
from pdfbayes.models.pdf.forms.published import CTEQ, HERAPDF

FORMS: dict[str, Form] = {"nodal": NODAL, "herapdf": HERAPDF, "mrst": MRST, "cteq": CTEQ}

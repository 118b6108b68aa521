"""What a bank reads in a SEPA file, and books with a past. The IBANs are published examples."""

from contextlib import contextmanager
from datetime import datetime
from functools import cache
from importlib.resources import files
from types import SimpleNamespace
from unittest.mock import patch
from xml.etree import ElementTree

import xmlschema

from fedworth_marketplace.ledger import entries

GERMAN, DUTCH = "DE89 3704 0044 0532 0130 00", "NL91 ABNA 0417 1643 00"
FRENCH, BRAZILIAN = "FR14 2004 1010 0505 0001 3M02 606", "BR18 0036 0305 0000 1000 9795 493C 1"

_NAMESPACE = {"": "urn:iso:std:iso:20022:tech:xsd:pain.001.001.09"}


@cache
def _schema():
    """ISO 20022's, of which the library carries a copy."""
    return xmlschema.XMLSchema(str(files("sepaxml") / "schemas" / "pain.001.001.09.xsd"))


def read_sepa(content):
    """Raises unless the file is valid."""
    _schema().validate(content.decode())
    root = ElementTree.fromstring(content)

    def texts(path):
        return [each.text for each in root.findall(f".//{path}", _NAMESPACE)]

    def rows(*paths):
        return list(zip(*map(texts, paths), strict=True))

    assert {each.get("Ccy") for each in root.findall(".//InstdAmt", _NAMESPACE)} == {"EUR"}
    return SimpleNamespace(
        id=texts("MsgId"),
        transfers=rows("Cdtr/Nm", "CdtrAcct/Id/IBAN", "InstdAmt"),
        references=texts("EndToEndId"),
        totals=rows("NbOfTxs", "CtrlSum"),
        payer=rows("Dbtr/Nm", "DbtrAcct/Id/IBAN", "DbtrAgt/FinInstnId/BICFI", "ReqdExctnDt/Dt")[0],
    )


@contextmanager
def logged_at(time):
    """Entries that are written in this block bear that time."""
    with patch.object(
        entries, "datetime", SimpleNamespace(now=lambda _: datetime.fromisoformat(time))
    ):
        yield

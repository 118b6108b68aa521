"""The OpenAPI document. After a deliberate change, run this with FEDWORTH_PIN=1 and read the diff.

Programs written against a release must keep working, so the diff may add but not take away.
"""

import json
import os
from pathlib import Path

import httpx
import pytest

from tests.support.market_server import serving

PINNED = Path(__file__).with_name("openapi.json")


@pytest.fixture(scope="module")
def document(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("api")) as served:
        return httpx.get(f"{served.address}/openapi.json", trust_env=False, timeout=60).json()


def operations(document):
    paths = document["paths"].items()
    return {f"{verb} {path}": each for path, verbs in paths for verb, each in verbs.items()}


def test_the_document_is_as_pinned(document):
    if os.environ.get("FEDWORTH_PIN"):
        PINNED.write_text(json.dumps(document, indent=1, sort_keys=True) + "\n")
    assert document == json.loads(PINNED.read_text())


def test_every_operation_is_described(document):
    assert [name for name, each in operations(document).items() if "description" not in each] == []


def test_every_body_has_an_example(document):
    bodies = {
        content["schema"]["$ref"].rpartition("/")[2]
        for each in operations(document).values()
        for content in each.get("requestBody", {}).get("content", {}).values()
    }
    schemas = document["components"]["schemas"]
    assert len(bodies) > 10
    assert [name for name in bodies if '"examples"' not in json.dumps(schemas[name])] == []

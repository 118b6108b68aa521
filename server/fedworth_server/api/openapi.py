"""The OpenAPI document, which states more than `fedworth.api` does about a few fields."""

from typing import Any

from fastapi import FastAPI
from fastapi.encoders import jsonable_encoder
from fastapi.openapi.models import Schema
from pydantic import TypeAdapter

from fedworth_marketplace.money import payments
from fedworth_marketplace.parties.contributors import InvitationState
from fedworth_marketplace.parties.nodes import NodeState
from fedworth_marketplace.parties.principals import Role
from fedworth_marketplace.valuations import orders
from fedworth_server.config.limits import Limits

# The SDK accepts any value in these fields, and the document lists this server's. Clients that are
# generated from it name their classes after the schemas, so the names stay as they were released.
_NARROWED = (
    ("Account", "role", Role, "Role"),
    ("ApiKey", "role", Role, "Role"),
    ("InvitationStatus", "state", InvitationState, "InvitationState"),
    ("Marketplace", "limits", Limits, "Limits"),
    ("Node", "state", NodeState, "NodeState"),
    ("Payment", "state", payments.State, "fedworth_marketplace__payments__State"),
    ("Valuation", "state", orders.State, "fedworth_marketplace__valuations__State"),
)
_STATEMENT = "Page_Line_"


class App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()
        schemas = document["components"]["schemas"]
        for shape, field, kind, name in _NARROWED:
            schema = Schema(**TypeAdapter(kind).json_schema())
            schemas[name] = jsonable_encoder(schema, exclude_none=True)
            schemas[shape]["properties"][field] = {"$ref": f"#/components/schemas/{name}"}
        if statement := schemas.pop("StatementPage", None):
            schemas[_STATEMENT] = statement | {"title": "Page[Line]"}
            answer = document["paths"]["/v1/statement"]["get"]["responses"]["200"]["content"]
            answer["application/json"]["schema"] = {"$ref": f"#/components/schemas/{_STATEMENT}"}
        document["components"]["schemas"] = dict(sorted(schemas.items()))
        return document

"""Answers that are files."""

from typing import Any

from fastapi import Response

CSV_RESPONSE: dict[int | str, dict[str, Any]] = {
    200: {"description": "CSV in UTF-8, with amounts in major units.", "content": {"text/csv": {}}}
}


HTML_RESPONSE: dict[int | str, dict[str, Any]] = {
    200: {"description": "One page, which loads nothing else.", "content": {"text/html": {}}}
}


ZIP_RESPONSE: dict[int | str, dict[str, Any]] = {
    200: {"description": "A zip file.", "content": {"application/zip": {}}}
}


XML_RESPONSE: dict[int | str, dict[str, Any]] = {
    200: {"description": "XML in UTF-8.", "content": {"application/xml": {}}}
}


def xml_file(content: bytes, stem: str) -> Response:
    return _file(content, f"{stem}.xml", "application/xml")


def zip_file(content: bytes, stem: str) -> Response:
    return _file(content, f"{stem}.zip", "application/zip")


def csv_file(content: bytes, stem: str) -> Response:
    return _file(content, f"{stem}.csv", "text/csv")


def json_file(content: bytes, stem: str) -> Response:
    return _file(content, f"{stem}.json", "application/json")


def html_file(content: bytes, stem: str) -> Response:
    return _file(content, f"{stem}.html", "text/html")


def _file(content: bytes, name: str, media_type: str) -> Response:
    """`name` goes into a header, so it is made of an id and never of a user's text."""
    headers = {"Content-Disposition": f'attachment; filename="{name}"', "Cache-Control": "no-store"}
    return Response(content, media_type=media_type, headers=headers)

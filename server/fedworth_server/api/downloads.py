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

_MEDIA_TYPES = {
    "csv": "text/csv",
    "html": "text/html",
    "json": "application/json",
    "pem": "application/x-pem-file",
    "safetensors": "application/octet-stream",
    "tlog-proof": "text/plain",
    "xml": "application/xml",
    "zip": "application/zip",
}


def download(content: bytes | str, name: str) -> Response:
    """`name` goes into a header, so it is made of ids and never of a user's text."""
    headers = {
        "Content-Disposition": f'attachment; filename="{name}"',
        # A browser that shows the file anyway gives it none of the console's rights.
        "Content-Security-Policy": "sandbox",
    }
    return Response(content, media_type=_MEDIA_TYPES[name.rpartition(".")[2]], headers=headers)

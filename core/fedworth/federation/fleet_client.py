"""A node's requests to the fleet: signed by the server's clock, and timed out only on silence."""

import logging
import ssl
from base64 import b64encode
from collections.abc import Iterator
from datetime import timedelta
from email.utils import parsedate_to_datetime

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.common.constant import TIMESTAMP_HEADER
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLEET_HTTP_SIGNATURE_HEADER
from flwr.supercore.date import now
from flwr.supercore.primitives.asymmetric import public_key_to_bytes, sign_message
from flwr.supercore.protobuf.client import ProtobufCall, ProtobufRequestContext
from flwr.supernode.fleet_http_client import FleetHttpClient

from fedworth.federation.wire import SILENCE_SECONDS, skew_notice
from fedworth.learning.interruption import check_interrupted

log = logging.getLogger(__name__)

PIECE_BYTES = 2**16
_NOTICEABLE = timedelta(seconds=3)
"""A response's date is up to two seconds old, and Flower takes a clock that is five ahead."""


def fleet_client(address: str, authority: str, key: ec.EllipticCurvePrivateKey) -> FleetHttpClient:
    """Trusts only the PEM certificate `authority`, and signs every request with `key`."""
    return FleetHttpClient(
        f"https://{address}",
        interceptors=[_Sender(key)],
        verify=ssl.create_default_context(cadata=authority),
        timeout=SILENCE_SECONDS,
    )


class _Sender:
    """Flower's node authentication, but with a time that the server will take."""

    def __init__(self, key: ec.EllipticCurvePrivateKey) -> None:
        self._key, self._public = key, b64encode(public_key_to_bytes(key.public_key())).decode()
        self._ahead = timedelta()
        """How far this machine's clock is ahead of the server's."""

    def intercept(self, context: ProtobufRequestContext, call_next: ProtobufCall) -> httpx.Response:
        request = context.request
        if large := len(request.content) > PIECE_BYTES:
            request.stream = _Pieces(request.content)
        self._sign(request)
        response = call_next(context)
        # After a long upload the date may be old. The next heartbeat finds the skew instead.
        if response.status_code in (401, 503) and not large and self._corrected(response):
            self._sign(request)
            return call_next(context)
        return response

    def _sign(self, request: httpx.Request) -> None:
        moment = (now() - self._ahead).isoformat()
        signature = b64encode(sign_message(self._key, moment.encode())).decode()
        request.headers[FLEET_HTTP_PUBLIC_KEY_HEADER] = self._public
        request.headers[FLEET_HTTP_SIGNATURE_HEADER] = signature
        request.headers[TIMESTAMP_HEADER] = moment

    def _corrected(self, response: httpx.Response) -> bool:
        """Take the time from the server's refusal. True if the clock may have been its cause."""
        try:
            ahead = now() - parsedate_to_datetime(response.headers["date"])
        except (KeyError, ValueError, TypeError):
            return False
        if abs(ahead - self._ahead) < _NOTICEABLE:
            return False
        self._ahead = ahead
        if abs(ahead) >= _NOTICEABLE:
            log.warning("%s The node corrects for that.", skew_notice(ahead.total_seconds()))
        return True


class _Pieces(httpx.SyncByteStream):
    """The timeout is for one write, so a body that is written whole must arrive within it."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def __iter__(self) -> Iterator[bytes]:
        for first in range(0, len(self._content), PIECE_BYTES):
            check_interrupted()
            yield self._content[first : first + PIECE_BYTES]

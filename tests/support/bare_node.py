"""A node's process without a pool: `python -m tests.support.bare_node ADDRESS FOLDER`.

It answers a round with `size` bytes, and how many rounds it has computed. Its clock is ahead by
the seconds in the folder's file `ahead`, and it gives a transfer up after two silent seconds.
"""

import itertools
import logging
import sys
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import torch
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from fedworth.federation import fleet_client
from fedworth.federation.link import serve_fleet
from fedworth.federation.participant import site_app

SILENCE_SECONDS = 2


def main(address, folder):
    def answer(task, request):
        load = torch.zeros(int(request["size"]), dtype=torch.uint8)
        return {"load": load, "computed": torch.tensor(next(computed))}

    def now():
        return datetime.now(UTC) + timedelta(seconds=int((folder / "ahead").read_text() or 0))

    logging.basicConfig(filename=folder / "log")
    logging.getLogger("fedworth").setLevel(logging.INFO)
    computed = itertools.count()
    fleet_client.now, fleet_client.SILENCE_SECONDS = now, SILENCE_SECONDS
    app = site_app(lambda offer: (SimpleNamespace(answer=answer), {}), torch.device("cpu"))
    key = load_pem_private_key((folder / "key.pem").read_bytes(), None)
    serve_fleet(app, address, (folder / "home" / "ca.pem").read_text(), key, threading.Event())


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

"""A SuperNode's half. Flower starts a process for each message, so each one reads the file anew."""

import json
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from flwr.app import ConfigRecord, Context, Message
from flwr.clientapp import ClientApp
from safetensors.torch import load, save

from fedworth.engine import Settings, encode, split_into_players
from fedworth.federation.participant import RefusalError, guarded
from fedworth.federation.wire import FORGOTTEN, pack, unpack
from fedworth.learning import Arrays, Data, pick_device
from fedworth.tables import Encoding, Rows
from fedworth_flower.order import rows_in

_AGREED = "fedworth"
"""In the context's state, which the SuperNode keeps to itself between a run's messages."""
_EARLIER = "fedworth-requests"
"""There too: the requests that a site's next reply may depend on. No site outlasts a message."""

app = ClientApp(mods=[guarded])


@app.query("join")
def _join(message: Message, context: Context) -> Message:
    name, offer = _configured(context, "name"), unpack(message.content)[0]["offer"]
    settings, data, held = _read(context, offer)
    cells, rows, _ = _players(settings, data)
    context.state[_AGREED] = ConfigRecord({"offer": json.dumps(offer), "digest": held.digest()})
    acceptance: dict[str, Any] = {"name": name, "classes": [y for _, y in cells], "rows": rows}
    acceptance["distinct"] = int(held.distinct(np.zeros(len(held), np.int64))[0])
    return Message(pack(acceptance), reply_to=message)


@app.train("round")
def _round(message: Message, context: Context) -> Message:
    if (agreed := context.state.config_records.get(_AGREED)) is None:
        raise RefusalError(FORGOTTEN)
    settings, data, held = _read(context, json.loads(str(agreed["offer"])))
    if held.digest() != agreed["digest"]:
        raise RefusalError("The node's data has changed since it joined the run.")
    document, request = unpack(message.content)
    cells, _, players = _players(settings, data)
    site = settings.model.site(data, players)
    tasks = settings.model.tasks(data.shape, data.classes, len(cells))
    continuing = {name for name, task in tasks.items() if task.continues}

    def answer(task: str, arrays: Arrays) -> Arrays:
        return site.answer(task, {name: each.to(players.device) for name, each in arrays.items()})

    task, earlier = document["task"], context.state.config_records.get(_EARLIER, ConfigRecord())
    earlier = earlier if task in continuing else ConfigRecord()
    names = cast(list[str], earlier.get("tasks", []))
    requests = cast(list[bytes], earlier.get("requests", []))
    for name, saved in zip(names, requests, strict=True):
        answer(name, load(saved))
    reply = answer(task, request)
    if continuing:
        names, requests = [*names, task], [*requests, save(request)]
        context.state[_EARLIER] = ConfigRecord({"tasks": names, "requests": requests})
    return Message(pack({}, reply), reply_to=message)


def _read(context: Context, offer: dict[str, Any]) -> tuple[Settings, Data, Rows]:
    encoding = Encoding.from_json(offer["encoding"])
    settings = Settings.from_json(offer["settings"])
    rows = rows_in(Path(_configured(context, "data")), encoding.schema, context.node_config)
    device = pick_device(str(context.node_config.get("device", "auto")))
    return settings, encode(encoding, rows, device), rows


def _players(
    settings: Settings, data: Data
) -> tuple[list[tuple[int, int]], list[int], torch.Tensor]:
    one_owner = torch.zeros_like(data.targets, dtype=torch.int64)
    return split_into_players(one_owner, data, settings.by_class)


def _configured(context: Context, key: str) -> str:
    if not (given := str(context.node_config.get(key, ""))):
        raise RefusalError(
            f'The node has no `{key}`. Start it with --node-config \'name="NAME" data="FILE"\'.'
        )
    return given

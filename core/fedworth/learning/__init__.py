"""Models, trained for a whole batch of coalitions at once on sites that keep their rows."""

from fedworth.learning.devices import chunks, pick_device, working_bytes
from fedworth.learning.metrics import METRICS, METRICS_BY_CLASS, Metric
from fedworth.learning.model import Model, Parameters, Trainer
from fedworth.learning.networks.models import start_from
from fedworth.learning.private.model import PrivateRidge
from fedworth.learning.registry import model_from_json
from fedworth.learning.sites import Arrays, Cohort, Data, Exchange, Holding, Site, in_process

__all__ = [
    "METRICS",
    "METRICS_BY_CLASS",
    "Arrays",
    "Cohort",
    "Data",
    "Exchange",
    "Holding",
    "Metric",
    "Model",
    "Parameters",
    "PrivateRidge",
    "Site",
    "Trainer",
    "chunks",
    "in_process",
    "model_from_json",
    "pick_device",
    "start_from",
    "working_bytes",
]

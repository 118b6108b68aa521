"""Models, trained for a whole batch of coalitions at once on sites that keep their rows."""

from fedworth.learning.devices import chunks, coalitions_at_once, pick_device, working_bytes
from fedworth.learning.metrics import METRICS, METRICS_BY_CLASS, Metric
from fedworth.learning.model import Model, Parameters, Trainer
from fedworth.learning.networks.models import start_from
from fedworth.learning.precision import full_precision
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
    "coalitions_at_once",
    "full_precision",
    "in_process",
    "model_from_json",
    "pick_device",
    "start_from",
    "working_bytes",
]

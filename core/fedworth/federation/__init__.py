"""Sites over Flower.

`coordinator` and `participant` use Flower's public Message API only. `hub`, `link` and
`fleet_client` carry those messages over its Fleet API, and alone have Flower's private imports.
"""

import os

# Flower reads these as it is imported. The product contacts no third party by itself.
os.environ["FLWR_TELEMETRY_ENABLED"] = "0"
os.environ["FLWR_DISABLE_UPDATE_CHECK"] = "1"
os.environ["FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION"] = "1"

"""Has dlt page through the same API. Iterating a dlt source keeps no state, so `state` does."""

import os

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"

from dlt.sources.rest_api import rest_api_source


def extract(state):
    client = {
        "base_url": os.environ["SHOP_API"],
        "auth": {"type": "bearer", "token": os.environ["SHOP_TOKEN"]},
        # Name the paginator: where dlt cannot tell it, it reads only the first page.
        "paginator": {"type": "json_link", "next_url_path": "next"},
    }
    endpoint = {
        "path": "orders",
        "params": {"updated_after": state.get("updated_after", "")},
        "data_selector": "orders",
    }
    resources = [{"name": "orders", "endpoint": endpoint}]
    for order in rest_api_source({"client": client, "resources": resources}):
        state["updated_after"] = max(state.get("updated_after", ""), order["updated_at"])
        yield order

"""Pages through a REST API, and asks only for the orders that changed since the last pull."""

import json
import os
from decimal import Decimal
from urllib.parse import urlencode
from urllib.request import Request, urlopen


def extract(state):
    headers = {"Authorization": f"Bearer {os.environ['SHOP_TOKEN']}"}
    query = urlencode({"updated_after": state.get("updated_after", "")})
    url = f"{os.environ['SHOP_API']}/orders?{query}"
    while url:
        with urlopen(Request(url, headers=headers)) as response:
            # As floats, amounts could lose digits.
            page = json.load(response, parse_float=Decimal)
        for order in page["orders"]:
            state["updated_after"] = max(state.get("updated_after", ""), order["updated_at"])
        yield page["orders"]
        url = page["next"]

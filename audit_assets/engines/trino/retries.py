"""Repeats a request that Trino, or a gateway before it, is too busy to answer.

No statement runs twice. Trino starts one only when the client follows the link in the answer to
its POST, so a POST whose answer was lost starts nothing. Each link gives the same page again.
"""

import time
from collections.abc import Callable
from contextlib import suppress

from requests import Response
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

BUSY = (429, 502, 503, 504)
BUSY_SECONDS = 20.0
"""How long one request is repeated. The client library bounds neither this nor `Retry-After`."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


def repeat_while_busy(request: Callable[[str], Response], argument: str) -> Response:
    """Return the first answer that is neither busy nor empty, or the last one in the time given."""
    give_up, pause = time.monotonic() + BUSY_SECONDS, _FIRST_PAUSE
    while True:
        response = request(argument)
        is_empty = response.status_code == 200 and not response.content
        if response.status_code not in BUSY and not is_empty:
            return response
        wait = pause
        with suppress(InvalidHeader):
            wait = max(pause, Retry().parse_retry_after(response.headers.get("Retry-After", "0")))
        if time.monotonic() + wait > give_up:
            return response
        time.sleep(wait)
        pause = min(2 * pause, _LONGEST_PAUSE)

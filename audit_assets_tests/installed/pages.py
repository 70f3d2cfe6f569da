"""What the browser tests and the pictures share: a bad file, and the way to Dagster's graph."""

from datetime import UTC, datetime


def land_a_bad_file(data):
    """Beside the demo's files: two orders in a status that nobody declared."""
    today = datetime.now(UTC).date()
    (data / "landing" / "orders" / f"synthetic_demo_extra_{today}.csv").write_text(
        "order_id,customer_id,status,purchased_at,approved_at,shipped_at,delivered_at,"
        "promised_at,updated_at\n"
        f"SYN-A,C-SYN-A,returned,{today} 00:00:00,,,,,\n"
        f"SYN-B,C-SYN-B,lost in mail,{today} 00:00:00,,,,,\n"
    )


def open_graph(page, address):
    layers = ("bronze", "silver", "gold", "release")
    page.goto(f"{address}/asset-groups?expanded={','.join(f'global@global:{n}' for n in layers)}")
    page.get_by_text("fact_orders").first.wait_for()

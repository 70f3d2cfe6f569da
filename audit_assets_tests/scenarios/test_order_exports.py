"""The Delivery Audit on exports as shops make them. All rows are synthetic."""

from decimal import Decimal

import pytest

from audit_assets.outcomes import Verdict

ORDERS = "bronze.orders"
ITEMS = "Pedido;Situação;Data do Pedido;Produto;Valor"
SHOPIFY = (
    "Name,Email,Financial Status,Paid at,Fulfillment Status,Fulfilled at,Subtotal,Shipping,Total,"
    "Created at,Lineitem name,Lineitem price,Cancelled at,Refunded Amount,Id"
)


def item(order, product, amount, status="Entregue"):
    return f"{order};{status};23/02/2026 10:00;{product};{amount}"


def at(day):
    return f"2026-03-{day:02} 10:00:00 -0300" if day else ""


def shopify(name, payment, fulfillment="unfulfilled", *, refund=0, paid=1, sent=0, canceled=0):
    """An order of two items, worth 30 and 5 of freight."""
    first = f"{payment},{at(paid)},{fulfillment},{at(sent)},30.00,5.00,35.00,{at(1)}"
    return (
        f"{name},a@example.com,{first},Soap,10.00,{at(canceled)},{refund},7\n"
        f"{name},a@example.com,,,,,,,,{at(1)},Towel,20.00,,,"
    )


def set_var(workspace, name, value):
    if not (workspace.root / "project").exists():
        workspace.copy_delivery_audit()
    lines = (workspace.project_dir / "audit_project.yml").read_text(encoding="utf-8").splitlines()
    (line,) = (line for line in lines if line.startswith(f"  {name}:"))
    workspace.edit("audit_project.yml", line, f"  {name}: {value}")


def facts(workspace, columns="order_value"):
    rows = workspace.rows(f"select order_id, {columns} from gold.fact_orders")
    return {key: rest[0] if len(rest) == 1 else tuple(rest) for key, *rest in rows}


@pytest.mark.contract("postgres")
def test_item_lines_block_until_the_named_setting_adds_them_up(workspace):
    lines = [item(1001, "Camisa", "100,00"), item(1001, "Meia", "10,00"), item(1002, "Calça", 50)]
    workspace.land("orders/2026-03-01.csv", ITEMS, *lines)
    result = workspace.run().result(ORDERS, "order_lines_are_clear")
    assert result.blocks
    assert [row["amount"] for row in result.sample] == ["100.00", "10.00"]
    assert "each_line_is_an_item: true" in result.advice
    set_var(workspace, "each_line_is_an_item", "true")
    workspace.run().good()
    assert workspace.released("select revenue from gold.daily_kpis") == [(160,)]

    # A later file lists the order anew. Identical lines are two items, and a late file loses.
    workspace.land("orders/2026-03-03.csv", ITEMS, *[item(1001, "Meia", 10)] * 2)
    assert "rebuilt affected keys" in workspace.run().good()["silver.orders"].message
    workspace.land("orders/2026-03-02.csv", ITEMS, item(1001, "Boné", 7), item(1003, "Boné", 7))
    workspace.run().good()
    assert facts(workspace) == {"1001": 20, "1002": 50, "1003": 7}
    patched = workspace.contents("silver.orders")
    workspace.run("silver.orders", full_refresh=True).good()
    assert workspace.contents("silver.orders") == patched


def test_lines_of_equal_money_are_counted_once_with_a_warning_until_the_user_answers(workspace):
    workspace.land("orders/2026-03-01.csv", ITEMS, item(1, "Meia", 10), item(1, "Boné", 10))
    result = workspace.run().good().result(ORDERS, "order_lines_are_not_repeated")
    assert (result.verdict, result.failures, facts(workspace)) == (Verdict.WARNED, 2, {"1": 10})

    set_var(workspace, "each_line_is_an_item", "false")
    lines = [item(2, "Meia", 10), item(2, "Meia", 10), item(3, "Meia", 10), item(3, "Meia", 12)]
    workspace.land("orders/2026-03-02.csv", ITEMS, *lines)
    outcomes = workspace.run().good()
    assert outcomes.result(ORDERS, "order_lines_are_not_repeated").verdict is Verdict.PASSED
    assert outcomes.result("silver.orders", "latest_by_is_decisive").failures == 2
    assert facts(workspace) == {"1": 10, "2": 10, "3": 12}


def test_a_blank_amount_beside_a_given_one_blocks_but_a_change_of_status_does_not(workspace):
    moved = [item(1, "Meia", 10, "Pago"), item(1, "Meia", 12)]
    workspace.land("orders/a.csv", ITEMS, *moved, item(2, "Meia", 10), item(2, "Boné", ""))
    result = workspace.run(ORDERS).result(ORDERS, "order_lines_are_clear")
    assert [row["order_id"] for row in result.sample] == ["2", "2"]


@pytest.mark.parametrize(("answer", "value"), [("true", 40), ("false", 35)])
def test_freight_on_several_items_blocks_until_it_is_said_whose_it_is(workspace, answer, value):
    set_var(workspace, "each_line_is_an_item", "true")
    lines = [item(1, "Meia", "10;5"), item(1, "Boné", "20;5")]
    workspace.land("orders/a.csv", f"{ITEMS};Frete", *lines)
    result = workspace.run(ORDERS).result(ORDERS, "order_lines_are_clear")
    assert result.blocks
    assert "freight_is_per_item" in result.advice
    set_var(workspace, "freight_is_per_item", answer)
    workspace.run(ORDERS, "silver.orders").good()
    assert workspace.value("select amount + freight from silver.orders") == value


def test_states_of_an_order_that_were_loaded_before_are_not_added_up_as_items(workspace):
    workspace.land("orders/a.csv", ITEMS, item(1, "Meia", 10, "Pago"), item(1, "Meia", 10))
    workspace.run(ORDERS).good()
    set_var(workspace, "each_line_is_an_item", "true")
    assert workspace.run(ORDERS).result(ORDERS, "order_lines_are_clear").blocks


def test_a_payment_listed_twice_with_two_values_blocks(workspace):
    header = "order_id,payment_sequential,payment_value"
    workspace.land("payments/a.csv", header, "1,1,4.00", "1,1,6.00", "2,1,3.00", "2,1,3.00")
    result = workspace.run("bronze.payments").result("bronze.payments", "payment_lines_are_clear")
    assert (result.blocks, result.failures) == (True, 2)
    set_var(workspace, "last_payment_line_wins", "true")
    workspace.run("bronze.payments").good()


@pytest.mark.contract("postgres")
def test_shopifys_export_needs_no_settings(workspace):
    orders = {
        shopify("#1", "pending", paid=0): ("created", 35, 0),
        shopify("#2", "authorized", paid=0): ("approved", 35, 0),
        shopify("#3", "paid", "partial"): ("processing", 35, 0),
        shopify("#4", "paid", "fulfilled", sent=2): ("shipped", 35, 0),
        shopify("#5", "paid", canceled=2): ("canceled", 35, 35),
        shopify("#6", "refunded", "fulfilled", sent=2, refund=35): ("canceled", 35, 35),
        shopify("#7", "voided", paid=0): ("canceled", 35, 35),
        shopify("#8", "expired", paid=0): ("canceled", 35, 35),
        shopify("#9", "partially_refunded", refund=10): ("approved", 25, 0),
        shopify("#10", "partially_refunded", refund=32.5): ("approved", Decimal("2.5"), 0),
        shopify("#11", "paid", "restocked"): ("canceled", 35, 35),
    }
    workspace.land("orders/orders_export_2026-03-03.csv", SHOPIFY, *orders)
    workspace.run().good()
    expected = {lines.partition(",")[0]: fact for lines, fact in orders.items()}
    assert facts(workspace, "status, order_value, loss_amount") == expected

    later = [
        shopify("#4", "refunded", refund=35, paid=0),  # It has lost its times.
        shopify("#8", "paid", paid=4),
        shopify("#9", "partially_refunded", refund=20),
    ]
    workspace.land("orders/orders_export_2026-03-05.csv", SHOPIFY, *later)
    assert workspace.run().good()["silver.orders"].message == "merged: 3 in, 3 out"
    expected |= {"#4": ("canceled", 35, 35), "#8": ("approved", 35, 0), "#9": ("approved", 15, 0)}
    assert facts(workspace, "status, order_value, loss_amount") == expected


@pytest.mark.parametrize(
    ("lines", "rule"),
    [
        (shopify("#1", ""), "status_is_known"),
        (shopify("#1", "paid", "teleported"), "fulfillment_is_known"),
        (shopify("#1", "partially_refunded", refund=""), "partial_refund_has_amount"),
    ],
    ids=["payment", "fulfillment", "refund"],
)
def test_a_shopify_order_whose_state_is_unknown_blocks(workspace, lines, rule):
    workspace.land("orders/a.csv", SHOPIFY, lines)
    assert workspace.run(ORDERS).result(ORDERS, rule).blocks


@pytest.mark.parametrize(
    "header",
    [
        "Order Number,Order Status,Order Date",
        "Order ID,Status,Created at",
        "ID do pedido,Status do pedido,Data de criação do pedido",
    ],
)
def test_the_usual_headings_are_read(workspace, header):
    workspace.land(
        "orders/a.csv", f"{header},Name,Subtotal", "1001,delivered,2026-02-23 10:00,Ana,8"
    )
    workspace.run(ORDERS).good()
    assert workspace.rows(f"select order_id, day(purchased_at), amount from {ORDERS}") == [
        ("1001", 23, 8)
    ]


def test_the_yaml_in_two_refusals_loads_an_unknown_export(workspace):
    workspace.copy_delivery_audit()
    header = "Name;Cód. Pedido Loja;Situação Atual;Canal;Data Pedido Loja;Subtotal"
    lines = [
        f"Ana;{number};{status};x;23/02/2026;8,00"
        for number, status in enumerate(["Concluído", "A Enviar", "Não pago", "d'água {{ 1 }}"])
    ]
    workspace.land("orders/a.csv", header, *lines)
    layout = workspace.run(ORDERS)[ORDERS].message.partition("models/bronze/orders.yml: ")[2]
    assert layout == (
        'export_1: {headings: {order_id: "Cód. Pedido Loja", status: "Situação Atual", '
        'purchased_at: "Data Pedido Loja", amount: "Subtotal"}}'
    )
    workspace.edit("models/bronze/orders.yml", "layouts:\n", f"layouts:\n        {layout}\n")
    statuses = (
        workspace.run(ORDERS).result(ORDERS, "status_is_known").advice.split("status_of: ")[1]
    )
    assert statuses == (
        "{'A Enviar': processing, 'Concluído': delivered, 'Não pago': CHOOSE, "
        "'d''água {{ 1 }}': CHOOSE}"
    )
    set_var(workspace, "status_of", statuses)
    refused = workspace.invoke("validate")
    assert (refused.exit_code, "gives Não pago the status CHOOSE" in refused.output) == (2, True)
    set_var(workspace, "status_of", statuses.replace("CHOOSE", "created"))
    workspace.run(ORDERS, "silver.orders").good()
    assert workspace.rows("select status, amount from silver.orders order by order_id") == [
        (status, 8) for status in ("delivered", "processing", "created", "created")
    ]


def test_items_that_were_shipped_apart_block_and_those_of_two_statuses_warn(workspace):
    lines = [item(1, "Forno", "3000;25/02/2026"), item(1, "Filtro", "10;26/02/2026")]
    workspace.land("orders/a.csv", f"{ITEMS};Data de Envio", *lines)
    assert workspace.run(ORDERS).result(ORDERS, "order_lines_are_clear").blocks
    workspace.land("orders/a.csv", ITEMS, item(2, "TV", 2000), item(2, "Cabo", 20, "Cancelado"))
    result = workspace.run(ORDERS).good().result(ORDERS, "order_lines_are_not_repeated")
    assert (result.verdict, result.failures) == (Verdict.WARNED, 2)


@pytest.mark.contract("postgres")
def test_items_with_a_status_of_their_own_add_up_without_the_canceled_ones(workspace):
    set_var(workspace, "each_line_is_an_item", "true")
    statuses = {1: ("Entregue", "Cancelado"), 2: ("Entregue", "Pago"), 3: ("Cancelado",) * 2}
    lines = [
        line
        for order, (first, second) in statuses.items()
        for line in (item(order, "TV", 2000, first), item(order, "Cabo", 20, second))
    ]
    workspace.land("orders/a.csv", ITEMS, *lines)
    result = workspace.run(ORDERS).result(ORDERS, "order_lines_are_clear")
    assert "status_is_per_item: true" in result.advice
    set_var(workspace, "status_is_per_item", "true")
    workspace.run().good()
    expected = {"1": ("delivered", 2000), "2": ("approved", 2020), "3": ("canceled", 2020)}
    assert facts(workspace, "status, order_value") == expected


@pytest.mark.contract("postgres")
def test_a_later_export_that_is_passed_over_warns_until_the_named_setting_uses_it(workspace):
    sent = [shopify(name, "paid", "fulfilled", sent=2) for name in ("#1", "#2", "#3", "#4")]
    workspace.land("orders/2026-03-03.csv", SHOPIFY, *sent)
    later = [
        shopify("#1", "partially_paid", "partial", sent=2).replace("30.00", "90.00"),
        shopify("#2", "voided"),
        shopify("#3", "partially_refunded", "fulfilled", sent=2, refund=10),
        shopify("#4", "paid"),
    ]
    workspace.land("orders/2026-03-04.csv", SHOPIFY, *later)
    result = workspace.run().good().result("silver.orders", "latest_files_are_used")
    assert sorted(row["order_id"] for row in result.sample) == ["#1", "#2"]
    assert "latest_file_wins: true" in result.advice
    set_var(workspace, "latest_file_wins", "true")
    workspace.run().good()
    assert facts(workspace, "status, order_value") == {
        "#1": ("processing", 95),
        "#2": ("canceled", 35),
        "#3": ("shipped", 25),
        "#4": ("approved", 35),
    }


def test_an_order_that_loses_its_amount_warns_until_it_is_sent_again(workspace):
    rule = ("silver.orders", "orders_keep_their_amount")
    workspace.land("orders/2026-03-01.csv", ITEMS, item(1, "TV", 500, "Pago"), item(2, "TV", ""))
    workspace.land(
        "orders/2026-03-02.csv", "Pedido;Status;Data do Pedido", "1;Entregue;23/02/2026 10:00"
    )
    result = workspace.run().good().result(*rule)
    assert [(row["order_id"], row["amount"]) for row in result.sample] == [("1", "500.00")]
    workspace.land("orders/2026-03-03.csv", ITEMS, item(1, "TV", 500))
    assert workspace.run().good().result(*rule).verdict is Verdict.PASSED


def test_an_order_that_two_parts_of_an_export_split_warns(workspace):
    header = "order_id,order_item_id,price"
    workspace.land("orders/2026-03-01_a.csv", ITEMS, item(1, "TV", 2000), item(2, "TV", 5))
    workspace.land("orders/2026-03-01_b.csv", ITEMS, item(1, "Cabo", 20), item(2, "TV", 5))
    workspace.land("order_items/2026-03-01_a.csv", header, "1,1,2000.00", "2,1,5.00")
    workspace.land("order_items/2026-03-01_b.csv", header, "1,2,20.00", "2,1,5.00")
    outcomes = workspace.run(ORDERS, "bronze.order_items").good()
    orders = outcomes.result(ORDERS, "orders_are_not_split").sample
    items = outcomes.result("bronze.order_items", "items_are_not_split").sample
    assert [row["order_id"] for row in orders] == ["1", "1"]
    assert [row["price"] for row in items] == ["2000.00"]


def test_the_same_name_from_a_second_shopify_store_blocks(workspace):
    workspace.land("orders/a.csv", SHOPIFY, shopify("#1001", "paid"))
    workspace.run(ORDERS).good()
    workspace.land("orders/b.csv", SHOPIFY, shopify("#1001", "paid").replace(at(1), at(2)))
    assert workspace.run(ORDERS).result(ORDERS, "shopify_names_are_not_reused").blocks


def test_a_usual_heading_that_no_layout_reads_is_pointed_out(workspace):
    workspace.land("orders/a.csv", "Pedido;Status;Data do Pedido;Subtotal", "1;Pago;23/02/2026;8")
    assert "Subtotal is not read as amount" in workspace.invoke("run").output

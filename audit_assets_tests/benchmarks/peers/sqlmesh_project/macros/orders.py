from pathlib import Path

from sqlmesh import macro

STATUSES = {
    "created": ["criado", "criada", "novo", "new", "pending", "pendente"],
    "approved": ["aprovado", "aprovada", "paid", "pago"],
    "invoiced": ["faturado", "faturada"],
    "processing": ["processando", "em processamento", "em separação", "em separacao", "em preparo"],
    "shipped": ["enviado", "enviada", "despachado", "em trânsito", "em transito", "in transit"],
    "delivered": ["entregue"],
    "unavailable": ["indisponível", "indisponivel"],
    "canceled": ["cancelled", "cancelado", "cancelada"],
}


@macro()
def order_status(evaluator, column):
    spellings = " ".join(
        f"when lower(trim({column})) in {(status, *synonyms)} then '{status}'"
        for status, synonyms in STATUSES.items()
    )
    return f"case when {column} in {tuple(STATUSES)} then {column} {spellings} end"


@macro()
def journey_step(evaluator, column):
    steps = " ".join(f"when '{status}' then {step}" for step, status in enumerate(STATUSES, 1))
    return f"case {column} {steps} end"


@macro()
def interval_files(evaluator):
    """Only the files of the days being built."""
    if evaluator.runtime_stage != "evaluating":
        return "'landing/orders/*.csv'"
    first, last = evaluator.locals["start_ds"], evaluator.locals["end_ds"]
    files = sorted(Path("landing/orders").glob("*.csv"))
    return str([str(file) for file in files if first <= file.stem[-10:] <= last])

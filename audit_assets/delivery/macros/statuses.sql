{# Each status with its spellings: those under vars.statuses, and those under vars.status_of. #}
{% macro status_spellings() %}
    {% set spellings, own = {}, var('status_of', none) or {} %}
    {% set overruled = own | map('lower') | map('trim') | list %}
    {% for status, synonyms in var('statuses').items() %}
        {% set kept = synonyms | map('lower') | reject('in', overruled) | list %}
        {% do spellings.update({status: [status] + kept}) %}
    {% endfor %}
    {% for spelling, status in own.items() %}
        {% if status not in spellings %}
            {{ exceptions.raise_compiler_error(
                "vars.status_of gives " ~ spelling ~ " the status " ~ status ~ ". Choose one of: "
                ~ spellings | join(', ') ~ "."
            ) }}
        {% endif %}
        {% do spellings[status].append(spelling | trim) %}
    {% endfor %}
    {{ return(spellings) }}
{% endmacro %}

{# A status under its usual name; null if it is none of the declared spellings. #}
{% macro order_status(column) -%}
case
    when {{ column }} in ({{ var('statuses') | map('literal') | join(', ') }}) then {{ column }}
    {%- for status, spellings in status_spellings().items() %}
    when lower(trim({{ column }})) in ({{ spellings | map('lower') | map('literal') | join(', ') }})
        then {{ status | literal }}
    {%- endfor %}
end
{%- endmacro %}

{# How far along the journey a status is. #}
{% macro journey_step(column) -%}
case {{ column }}
    {%- for status in var('statuses') %}
    when {{ status | literal }} then {{ loop.index }}
    {%- endfor %}
end
{%- endmacro %}

{# The status that a spelling probably means, by the first part of a word that it has. #}
{% macro guess_status(spelling) %}
    {% for status, parts in [
        ('CHOOSE', ['não', 'nao ', 'not ', 'undeliver', 'partial', 'parcial', 'request', 'solicit']),
        ('canceled', ['cancel', 'refund', 'reembols', 'estorn', 'devol', 'return', 'recus', 'fail']),
        ('processing', ['unship', 'unfulfil', 'to ship', 'a enviar', 'ready', 'pronto']),
        ('created', ['unpaid', 'awaiting pay', 'aguardando pag', 'pend', 'hold', 'abert', 'open']),
        ('CHOOSE', ['aguard', 'await']),
        ('shipped', ['out for', 'saiu', 'rota', 'caminho', 'ship', 'envi', 'transi', 'trânsi', 'dispatch']),
        ('delivered', ['deliver', 'entreg', 'complet', 'conclu', 'finaliz']),
        ('processing', ['process', 'prepar', 'separa', 'pack', 'embal']),
        ('invoiced', ['invoic', 'fatur']),
        ('approved', ['approv', 'aprov', 'confirm', 'paid', 'pago']),
    ] %}
        {% if parts | select('in', spelling | lower) | list %}{{ return(status) }}{% endif %}
    {% endfor %}
    {{ return('CHOOSE') }}
{% endmacro %}

{# What to do about unknown statuses, ending in a line of YAML. It is only shown, never used. #}
{% macro advise_on_statuses(unknown) %}
    {% set entries, added = [], unknown | map('trim') | select | unique | list %}
    {% if not added %}
        {{ return(
            "An order has no status. Replace or remove its file, then run again. If such lines only "
            ~ "name further items, without money, give the item's heading as shopify_item in "
            ~ "your layout in models/bronze/orders.yml."
        ) }}
    {% endif %}
    {% for spelling, status in (var('status_of', none) or {}).items() %}
        {% do entries.append((spelling | string | literal) ~ ': ' ~ status) %}
    {% endfor %}
    {% for spelling in added %}
        {% do entries.append((spelling | literal) ~ ': ' ~ guess_status(spelling)) %}
    {% endfor %}
    {{ return(
        "A status must be one of " ~ var('statuses') | join(', ') ~ ". Check this guess, replace any "
        ~ "CHOOSE, and " ~ where_to_set() ~ " status_of: {" ~ entries | join(', ') ~ "}"
    ) }}
{% endmacro %}

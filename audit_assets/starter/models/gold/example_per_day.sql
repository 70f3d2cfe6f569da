select cast(happened_at as date) as event_date, count(distinct event_id) as events
from {{ source('example') }}
group by event_date

-- The equivalent of each query of docs/cookbook.md in DuckDB, under its question.

-- Which routes fail, and how often?
select route, count_if(status >= 500) / count(*) as error_ratio, count(*) as n
from events group by minute, route having n >= 100 and error_ratio > 0.01;

-- How many responses of each class are there?
select concat(status // 100, 'xx') as class, count(*) as n from events group by minute, class;

-- How many users are affected?
select count(distinct userId) filter (where status >= 500) as affected, count_if(status >= 500) as errors
from events group by minute;

-- Is the canary worse than the rest?
select case when version = '2.4.0' then 'canary' else 'stable' end as fleet, avg((status >= 500)::int) as error_ratio
from events group by minute, fleet;

-- Are we meeting the objective?
select region, 100 * avg((status < 500 and latencyMs < 300)::int) as percent_good from events group by minute, region;

-- Which version is slow?
select version, quantile_disc(latencyMs, 0.5) as p50, quantile_disc(latencyMs, 0.99) as p99
from events group by minute, version;

-- How is latency distributed?
select {'50': count_if(latencyMs <= 50), '100': count_if(latencyMs <= 100), '500': count_if(latencyMs <= 500),
  '+Inf': count(latencyMs)} as latency from events group by minute;

-- Does latency have two peaks?
select floor(latencyMs / 50) * 50 as bucket, count(*) as n from events group by minute, bucket order by minute, bucket;

-- Which request was the slowest?
select route, arg_max(traceId, latencyMs) as trace, max(latencyMs) as ms from events group by minute, route;

-- Which URLs are slow, without their ids?
select regexp_replace(split_part(url, '?', 1), '[0-9]+', ':id', 'g') as endpoint, quantile_disc(latencyMs, 0.95) as p95
from events group by minute, endpoint;

-- How much traffic does each region get?
select region, count(*) / 60 as requests_per_second, sum(bytesOut) / 60 / 1e6 as mb_per_second
from events group by minute, region;

-- Who is being throttled?
select clientIp, count(*) as n from events where status = 429 group by minute, clientIp
qualify row_number() over (partition by minute order by n desc, clientIp) <= 5;

-- How much comes from one network?
select starts_with(clientIp, '10.1.') as is_office, count(*) as n from events group by minute, is_office;

-- Which value of a query parameter is expensive?
select nullif(regexp_extract(url, '[?&]sort=([^&#]*)', 1), '') as sort, avg(latencyMs) as mean,
  stddev(latencyMs) as spread from events group by minute, sort;

-- What is being logged most?
select regexp_replace(message, '[0-9][0-9.]*', '<*>', 'g') as pattern, count(*) as n from events group by minute, pattern
qualify row_number() over (partition by minute order by n desc, pattern) <= 10;

-- Which dependency times out?
select regexp_extract(message, 'calling (\w+)', 1) as upstream, count(*) as n
from events where message ilike '%timeout%' group by minute, upstream;

-- What does a field in a logfmt message say?
select regexp_extract(message, 'pool=(\S+)', 1) as pool, max(regexp_extract(message, 'waiting=(\S+)', 1)::int) as waiting
from events where contains(message, 'pool=') group by minute, pool;

-- What does the JSON in a response body say?
select json_extract_string(body, '$.error.code') as code, count(*) as n from events where status >= 500
group by minute, code;

-- Which hosts mention this text, in any field?
select host from events where concat_ws(' ', service, traceId, userId, version, region, host, clientIp, route, url,
  message, body) ilike '%deadlock%' group by minute, host;

-- Which failed requests were slow in the service behind?
select a.traceId, a.route, b.queueMs from events a join events b on a.traceId = b.traceId
where a.service = 'gateway' and b.service = 'billing' and abs(a.ts - b.ts) <= 10000 and a.status >= 500
  and b.queueMs > 100;

-- 100,000 calls and 50,000 requests, all within the last 50 minutes, so that every span holds them all.

CREATE TEMP TABLE numbers AS
WITH RECURSIVE counter (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < 100000)
SELECT n, strftime('%s') * 1000000 - n * 30000 AS stamp FROM counter;

INSERT INTO calls (id, caller, server, tool, status, elapsed_ms, arguments)
SELECT stamp, 'owner', 's' || (n % 20), 'tool_' || (n % 4999), iif(n % 37, 'ok', 'error'), n % 311,
    json_object('path', 'notes/' || n, 'text', hex(randomblob(60)))
FROM numbers;

INSERT INTO timelines (
    id, api, caller, model, outcome, elapsed_us, rounds, calls,
    input_tokens, output_tokens, cached_tokens, has_text, steps
)
SELECT stamp, 'chat', 'owner', 'up/m', iif(n % 41, 'ok', 'error'), n % 977 * 3000, 3, 2, 900, 40, 512, 0, ''
FROM numbers WHERE n % 2;

CREATE TABLE timelines (
    -- The run's id.
    id INTEGER PRIMARY KEY,
    api TEXT NOT NULL,
    caller TEXT NOT NULL,
    model TEXT NOT NULL,
    outcome TEXT NOT NULL,
    -- These six are summed over the requests that worked on the run.
    elapsed_us INTEGER NOT NULL,
    rounds INTEGER NOT NULL,
    calls INTEGER NOT NULL,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    cached_tokens INTEGER NOT NULL,
    -- Whether the last two columns may quote a model, a tool or an upstream.
    has_text INTEGER NOT NULL,
    error TEXT,
    -- One line of JSON for each of those requests, as `telemetry/packing.rs` describes it.
    steps TEXT NOT NULL
) STRICT;

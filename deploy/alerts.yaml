# Alert rules for Prometheus. They expect the scrape job to be named toolmux: see docs/operations.md.
groups:
  - name: toolmux
    rules:
      - alert: ToolmuxDown
        expr: up{job="toolmux"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: toolmux at {{ $labels.instance }} does not answer.
          description: Run `toolmux doctor`, and check that Prometheus sends the owner key.

      - alert: ToolmuxServerDown
        # A server that keeps failing moves between these states.
        expr: sum without (state) (toolmux_server_state{state=~"starting|backoff|failed"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The MCP server {{ $labels.server }} is not ready.
          description: Run `toolmux logs {{ $labels.server }}`.

      - alert: ToolmuxServerRestarting
        expr: increase(toolmux_server_restarts_total[15m]) > 3
        labels:
          severity: warning
        annotations:
          summary: The MCP server {{ $labels.server }} keeps ending by itself.
          description: Run `toolmux logs {{ $labels.server }}`.

      - alert: ToolmuxUpstreamFailing
        expr: >-
          sum without (model, outcome) (increase(toolmux_rounds_total{outcome="error"}[10m])) > 3
          and
          sum without (model, outcome) (increase(toolmux_rounds_total{outcome="error"}[10m]))
          / sum without (model, outcome) (increase(toolmux_rounds_total[10m])) > 0.2
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Over a fifth of the requests to the upstream {{ $labels.upstream }} fail.
          description: The errors are at /admin/runs?outcome=error.

      - alert: ToolmuxToolsFailing
        expr: >-
          sum without (tool, status) (increase(toolmux_tool_calls_total{status=~"error|unknown"}[15m])) > 5
          and
          sum without (tool, status) (increase(toolmux_tool_calls_total{status=~"error|unknown"}[15m]))
          / sum without (tool, status) (increase(toolmux_tool_calls_total{status=~"ok|error|unknown"}[15m])) > 0.5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Most calls to the MCP server {{ $labels.server }} fail.
          description: Run `toolmux history calls`.

      - alert: ToolmuxApprovalsWaiting
        expr: toolmux_approvals_waiting > 0
        for: 1m
        labels:
          severity: info
        annotations:
          summary: A tool call waits for approval.
          description: Run `toolmux approve`.

      - alert: ToolmuxStoreTrouble
        expr: toolmux_store_troubles > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: toolmux cannot write its store, or has had to begin a new one.
          description: Run `toolmux doctor`. The disk may be full.

      - alert: ToolmuxConfigNotInForce
        expr: toolmux_config_errors > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A configuration file does not load.
          description: Run `toolmux check`.

      - alert: ToolmuxOutOfDescriptors
        expr: process_open_fds{job="toolmux"} / process_max_fds{job="toolmux"} > 0.8
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: toolmux uses over 80% of its file descriptors.
          description: Raise LimitNOFILE, or find the client that leaves connections open.

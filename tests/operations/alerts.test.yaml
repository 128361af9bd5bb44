# For `promtool test rules`. Each case has a series that must alert, and one that must not.
rule_files:
  - ../../deploy/alerts.yaml
evaluation_interval: 1m

tests:
  - name: the daemon is down, not another job
    interval: 1m
    input_series:
      - { series: 'up{job="toolmux", instance="a"}', values: 1 0+0x30 }
      - { series: 'up{job="toolmux", instance="b"}', values: 1 0 1+0x30 }
      - { series: 'up{job="node", instance="c"}', values: 0+0x30 }
    promql_expr_test:
      - expr: &firing sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="ToolmuxDown", job="toolmux", instance="a"}', value: 1 }

  - name: a server that goes round between starting and backoff is down, and an idle one is not
    interval: 1m
    input_series:
      - { series: 'toolmux_server_state{server="loops", state="starting"}', values: 1 0 1 0 1 0 1 0 1 0 1 0 1 }
      - { series: 'toolmux_server_state{server="loops", state="backoff"}', values: 0 1 0 1 0 1 0 1 0 1 0 1 0 }
      - { series: 'toolmux_server_state{server="lazy", state="idle"}', values: 1+0x12 }
      - { series: 'toolmux_server_state{server="slow", state="starting"}', values: 1+0x5 0+0x7 }
    alert_rule_test:
      - eval_time: 12m
        alertname: ToolmuxServerDown
        exp_alerts:
          - exp_labels: { server: loops, severity: warning }
            exp_annotations:
              summary: The MCP server loops is not ready.
              description: Run `toolmux logs loops`.

  - name: many restarts, not one
    interval: 1m
    input_series:
      - { series: 'toolmux_server_restarts_total{server="often"}', values: 0+1x30 }
      - { series: 'toolmux_server_restarts_total{server="once"}', values: 50+0x10 51+0x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="ToolmuxServerRestarting", server="often"}', value: 1 }

  - name: an upstream's errors have to be both many and a large share
    interval: 1m
    input_series:
      - { series: 'toolmux_rounds_total{upstream="bad", model="m", outcome="error"}', values: 0+2x30 }
      - { series: 'toolmux_rounds_total{upstream="bad", model="n", outcome="ok"}', values: 0+2x30 }
      - { series: 'toolmux_rounds_total{upstream="busy", model="m", outcome="error"}', values: 0+2x30 }
      - { series: 'toolmux_rounds_total{upstream="busy", model="m", outcome="ok"}', values: 0+100x30 }
      - { series: 'toolmux_rounds_total{upstream="quiet", model="m", outcome="error"}', values: 0+0x12 1+0x18 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="ToolmuxUpstreamFailing", upstream="bad"}', value: 1 }

  - name: calls that fail, not those that are denied
    interval: 1m
    input_series:
      - { series: 'toolmux_tool_calls_total{server="bad", tool="t", status="unknown"}', values: 0+2x30 }
      - { series: 'toolmux_tool_calls_total{server="bad", tool="u", status="ok"}', values: 0+1x30 }
      - { series: 'toolmux_tool_calls_total{server="busy", tool="t", status="error"}', values: 0+2x30 }
      - { series: 'toolmux_tool_calls_total{server="busy", tool="t", status="ok"}', values: 0+20x30 }
      - { series: 'toolmux_tool_calls_total{server="guarded", tool="t", status="denied"}', values: 0+9x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="ToolmuxToolsFailing", server="bad"}', value: 1 }

  - name: trouble that lasts, not trouble that has just begun
    interval: 1m
    input_series:
      - { series: 'toolmux_approvals_waiting{instance="a"}', values: 1+0x30 }
      - { series: 'toolmux_approvals_waiting{instance="b"}', values: 0+0x19 1 }
      - { series: 'toolmux_store_troubles{instance="a"}', values: 1+0x30 }
      - { series: 'toolmux_store_troubles{instance="b"}', values: 0+0x19 1 }
      - { series: 'toolmux_config_errors{instance="a"}', values: 1+0x30 }
      - { series: 'toolmux_config_errors{instance="b"}', values: 0+0x15 1+0x15 }
      - { series: 'process_open_fds{job="toolmux", instance="a"}', values: 900+0x30 }
      - { series: 'process_max_fds{job="toolmux", instance="a"}', values: 1024+0x30 }
      - { series: 'process_open_fds{job="toolmux", instance="b"}', values: 100+0x30 }
      - { series: 'process_max_fds{job="toolmux", instance="b"}', values: 1024+0x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="ToolmuxApprovalsWaiting", instance="a"}', value: 1 }
          - { labels: '{alertname="ToolmuxStoreTrouble", instance="a"}', value: 1 }
          - { labels: '{alertname="ToolmuxConfigNotInForce", instance="a"}', value: 1 }
          - { labels: '{alertname="ToolmuxOutOfDescriptors", job="toolmux", instance="a"}', value: 1 }

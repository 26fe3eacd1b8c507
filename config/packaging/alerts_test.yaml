# For promtool test rules.
rule_files: [alerts.yaml]
tests:
  - name: a healthy, busy cluster raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="quorate", instance="a"}', values: 1x60}
      - {series: 'quorate_raft_leader{instance="a"}', values: 1x60}
      - {series: 'quorate_raft_leader{instance="b"}', values: 0x60}
      - {series: 'quorate_states_differ{instance="a"}', values: 0x60}
      - {series: 'quorate_stalled_seconds{instance="a", work="log"}', values: 0x60}
      - {series: 'quorate_raft_has_leader{instance="b"}', values: 1x60}
      - {series: 'quorate_raft_term{instance="a"}', values: 90x30 91x30}
      - {series: 'quorate_raft_applied_index{instance="a"}', values: 500+1000x60}
      - {series: 'quorate_raft_applied_index{instance="b"}', values: 0+1000x60}
      - {series: 'quorate_raft_log_write_seconds_bucket{instance="a", le="0.1"}', values: 0+100x60}
      - {series: 'quorate_raft_log_write_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x60}
      - {series: 'quorate_scheduler_pass_seconds_bucket{instance="a", le="3"}', values: 0+100x60}
      - {series: 'quorate_scheduler_pass_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x60}
      - {series: 'quorate_history_backlog{instance="a"}', values: 0x50 5000x10}
      - {series: 'quorate_nodes{instance="a", state="drained"}', values: 3x60}
      - {series: 'quorate_nodes_at_risk{instance="a"}', values: 0x45 2x5 0x10}
      - {series: 'quorate_requeues_total{instance="a", cause="preemption"}', values: 0+9x60}
      - {series: 'quorate_calls_total{instance="a", code="InvalidArgument"}', values: 0+9x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 1h, exp_samples: []}
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: each fault raises its alert once
    interval: 1m
    input_series:
      - {series: 'up{job="quorate", instance="c"}', values: 0x60}
      - {series: 'quorate_raft_leader{instance="a"}', values: 1x60}
      - {series: 'quorate_raft_leader{instance="b"}', values: 0x60}
      - {series: 'quorate_states_differ{instance="a"}', values: 1x60}
      - {series: 'quorate_stalled_seconds{instance="a", work="history"}', values: 0x60}
      - {series: 'quorate_stalled_seconds{instance="b", work="log"}', values: 4+60x60}
      - {series: 'quorate_raft_term{instance="a"}', values: 1+1x60}
      - {series: 'quorate_raft_applied_index{instance="a"}', values: 0+1000x60}
      - {series: 'quorate_raft_applied_index{instance="b"}', values: 7x60}
      - {series: 'quorate_raft_log_write_seconds_bucket{instance="a", le="0.1"}', values: 0+90x60}
      - {series: 'quorate_raft_log_write_seconds_bucket{instance="a", le="0.3"}', values: 0+100x60}
      - {series: 'quorate_raft_log_write_seconds_bucket{instance="a", le="+Inf"}', values: 0+100x60}
      - {series: 'quorate_scheduler_pass_seconds_bucket{instance="a", le="3"}', values: 0+5x60}
      - {series: 'quorate_scheduler_pass_seconds_bucket{instance="a", le="10"}', values: 0+10x60}
      - {series: 'quorate_scheduler_pass_seconds_bucket{instance="a", le="+Inf"}', values: 0+10x60}
      - {series: 'quorate_history_backlog{instance="a"}', values: 0+100x60}
      - {series: 'quorate_nodes{instance="a", state="not_responding"}', values: 1x60}
      - {series: 'quorate_nodes{instance="b", state="not_responding"}', values: 1x60}
      - {series: 'quorate_nodes_at_risk{instance="a"}', values: 2x60}
      - {series: 'quorate_nodes_at_risk{instance="b"}', values: 2x60}
      - {series: 'quorate_requeues_total{instance="a", cause="node_failure"}', values: 0+1x60}
      - {series: 'quorate_requeues_total{instance="b", cause="node_failure"}', values: 0+1x60}
      - {series: 'quorate_calls_total{instance="a", code="Internal"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="QuorateCallsFailing"}', value: 1}
          - {labels: '{alertname="QuorateControllerBehind"}', value: 1}
          - {labels: '{alertname="QuorateControllerDown"}', value: 1}
          - {labels: '{alertname="QuorateControllerStalled"}', value: 1}
          - {labels: '{alertname="QuorateFrequentElections"}', value: 1}
          - {labels: '{alertname="QuorateHistoryStalled"}', value: 1}
          - {labels: '{alertname="QuorateJobsRequeuedByFaults"}', value: 1}
          - {labels: '{alertname="QuorateNodesAtRisk"}', value: 1}
          - {labels: '{alertname="QuorateNodesNotResponding"}', value: 1}
          - {labels: '{alertname="QuorateSlowDisk"}', value: 1}
          - {labels: '{alertname="QuorateSlowScheduler"}', value: 1}
          - {labels: '{alertname="QuorateStatesDiffer"}', value: 1}

  - name: the leader vanishes
    interval: 1m
    input_series:
      - {series: 'quorate_raft_leader{instance="a"}', values: 1x5 stale}
      - {series: 'quorate_raft_leader{instance="b"}', values: 0x10}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{alertname="QuorateNoLeader"}', value: 1}]

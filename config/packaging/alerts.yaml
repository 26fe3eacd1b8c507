# Example Prometheus rules for one cluster whose controllers are scraped as the job "quorate".
# Every controller reports the whole cluster, so rules about the cluster read the leader's copy.
groups:
  - name: quorate
    rules:
      - alert: QuorateNoLeader
        expr: absent(quorate_raft_leader == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No controller leads. Running jobs go on, but none can be submitted or started.
      - alert: QuorateStatesDiffer
        expr: quorate_states_differ == 1
        labels: {severity: critical}
        annotations:
          summary: The controllers hold different states. Take a backup, and run quorate verify.
      - alert: QuorateControllerStalled
        expr: max_over_time(quorate_stalled_seconds[1m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is stalled ({{ $labels.work }}). See quorate status, and check its disk."
      - alert: QuorateControllerDown
        expr: up{job="quorate"} == 0 or quorate_raft_has_leader == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down or cut off from the leader."
      - alert: QuorateControllerBehind
        expr: quorate_raft_applied_index < scalar(max(quorate_raft_applied_index offset 2m))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is more than two minutes behind the others."
      - alert: QuorateFrequentElections
        expr: max(quorate_raft_term) - max(quorate_raft_term offset 15m) > 5
        labels: {severity: warning}
        annotations:
          summary: There were over five elections in 15 minutes. Look for a controller that is stalled, short of processor time or on a lossy network.
      - alert: QuorateSlowDisk
        expr: histogram_quantile(0.99, rate(quorate_raft_log_write_seconds_bucket[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 100 ms for one in a hundred writes of its log."
      - alert: QuorateSlowScheduler
        expr: histogram_quantile(0.9, rate(quorate_scheduler_pass_seconds_bucket[10m])) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A tenth of the scheduler's passes take over 3 s.
      - alert: QuorateHistoryStalled
        expr: min_over_time(quorate_history_backlog[15m]) > 1000 and on (instance) quorate_raft_leader == 1
        labels: {severity: warning}
        annotations:
          summary: Finished jobs are not reaching the history of a majority of controllers.
      - alert: QuorateNodesNotResponding
        expr: quorate_nodes{state="not_responding"} > 0 and on (instance) quorate_raft_leader == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Nodes that nobody drained are not responding. See sinfo --dead.
      - alert: QuorateNodesAtRisk
        expr: quorate_nodes_at_risk > 0 and on (instance) quorate_raft_leader == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Some nodes reach too few witnesses to keep their jobs through an outage of the controllers. See quorate status.
      - alert: QuorateJobsRequeuedByFaults
        expr: increase(quorate_requeues_total{cause=~"launch_failure|node_failure"}[1h]) > 20 and on (instance) quorate_raft_leader == 1
        labels: {severity: warning}
        annotations:
          summary: "Over 20 jobs were requeued for {{ $labels.cause }} in an hour. See sinfo -R."
      - alert: QuorateCallsFailing
        expr: sum(rate(quorate_calls_total{code=~"Internal|Unknown|DataLoss"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Calls keep failing inside the controllers. See their logs.

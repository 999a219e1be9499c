# docs/operations.md says what to do about each.
groups:
  - name: updraft
    rules:
      - alert: UpdraftNoLeader
        expr: absent(updraft_leader == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'No replica runs the controllers, so no node is launched.'
      - alert: UpdraftCacheStale
        expr: updraft_cache_fresh == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'A watch is down, and nothing is launched or removed on a stale view.'
      - alert: UpdraftPodsUnplaced
        expr: updraft_pending_pods{state="unplaced"} > 0 and ignoring (state) updraft_leader == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Some pods fit no node and no pool.'
      - alert: UpdraftLaunchesFailing
        expr: sum by (pool) (increase(updraft_launches_total{outcome=~"unavailable|misconfigured|unknown"}[10m])) > 0
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: 'Launches keep failing in pool {{ $labels.pool }}.'
      - alert: UpdraftNodesFailing
        expr: sum by (pool) (increase(updraft_failed_nodes_total[1h])) > 2
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: 'Nodes of pool {{ $labels.pool }} miss their deadline.'
      # These drop the labels of the replica, so that a change of leader does not make a new alert.
      - alert: UpdraftPoolPaused
        expr: time() - min by (pool, what) (updraft_pool_paused_timestamp_seconds) > 4 * 3600
        labels: { severity: warning }
        annotations:
          summary: 'Pool {{ $labels.pool }} has been paused ({{ $labels.what }}) for over 4 hours.'
      - alert: UpdraftRollBlocked
        expr: time() - min by (pool, reason) (updraft_pool_roll_blocked_timestamp_seconds{reason!~"Budget|Paused|Protected|DrainBlocked"}) > 3600
        # The age runs on when the reason changes, so a passing reason may follow a long pause.
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'Outdated nodes of pool {{ $labels.pool }} cannot be replaced: {{ $labels.reason }}.'
      - alert: UpdraftRollOverdue
        expr: time() - min by (pool, reason) (updraft_pool_roll_blocked_timestamp_seconds{reason=~"Budget|Paused|Protected|DrainBlocked"}) > 7 * 86400
        labels: { severity: warning }
        annotations:
          summary: 'No outdated node of pool {{ $labels.pool }} has been replaced for a week: {{ $labels.reason }}.'
      - alert: UpdraftBreakerTripped
        expr: max by (pool, kind) (updraft_pool_tripped_breakers{kind!~"shape|gang"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'The {{ $labels.kind }} breaker of pool {{ $labels.pool }} has tripped.'
      - alert: UpdraftOfferingsBarred
        expr: max by (pool, kind) (updraft_pool_tripped_breakers{kind=~"shape|gang"}) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: 'Failed launches have barred some offerings of pool {{ $labels.pool }} for an hour.'
      - alert: UpdraftDrainBlocked
        expr: time() - min by (pool, cause) (updraft_pool_drain_blocked_timestamp_seconds{cause!~"DoNotDisrupt|Job|Gang|NoOwner|Terminating|Paused"}) > 15 * 60
        labels: { severity: warning }
        annotations:
          summary: 'A drain in pool {{ $labels.pool }} has been blocked for over 15 minutes: {{ $labels.cause }}.'
      - alert: UpdraftDrainOverdue
        expr: time() - min by (pool, cause) (updraft_pool_drain_blocked_timestamp_seconds{cause=~"DoNotDisrupt|Job|Gang|NoOwner|Terminating|Paused"}) > 6 * 3600
        labels: { severity: warning }
        annotations:
          summary: 'A drain in pool {{ $labels.pool }} has waited for over 6 hours: {{ $labels.cause }}.'
      - alert: UpdraftControllerErrors
        expr: sum by (controller) (rate(updraft_reconcile_seconds_count{outcome="error"}[10m])) > 0
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: 'Controller {{ $labels.controller }} keeps failing.'
      - alert: UpdraftWebhookSlow
        expr: histogram_quantile(0.99, sum by (le, route) (rate(updraft_http_request_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.route }} is near its timeout of 2 seconds.'
      - alert: UpdraftSchedulerRefused
        expr: sum(rate(updraft_http_requests_total{code="403"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: 'The extender refuses a caller, which then schedules without it.'
      - alert: UpdraftCertificateExpiring
        expr: (updraft_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: 'The serving certificate expires within a week.'

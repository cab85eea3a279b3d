# Prometheus alerts. Name the scrape jobs patrolsync and outbox-relay.
# A gauge that is read from the database is the same on every replica, hence max.
groups:
  - name: outbox
    rules:
      - alert: PatrolsyncDown
        expr: up{job=~"patrolsync|outbox-relay"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."
          runbook: docs/runbook.md#patrolsyncdown
      # A gauge that cannot be read is absent, which silences the alerts on it.
      - alert: DatabaseUnreadable
        expr: |-
          up{job=~"patrolsync|outbox-relay"} == 1
          unless on (job, instance) outbox_pending_total
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its database."
          runbook: docs/runbook.md#databaseunreadable
      - alert: WorkerCannotClaim
        expr: max by (job, instance) (outbox_claim_failing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot claim messages."
          runbook: docs/runbook.md#workercannotclaim
      - alert: OutboxHandlerStalled
        expr: max by (job, instance, topic, subscription) (outbox_stalled_handlers) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A handler on {{ $labels.instance }} has not returned."
          runbook: docs/runbook.md#outboxhandlerstalled
      - alert: OutboxLeasesLost
        expr: sum by (job, topic, subscription) (increase(outbox_lost_leases_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Workers keep losing their leases, so messages are delivered again."
          runbook: docs/runbook.md#outboxleaseslost
      - alert: OutboxBacklogCritical
        expr: max by (job, topic, subscription) (outbox_messages{status="pending"}) > 10000
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "More than 10,000 messages are waiting."
          runbook: docs/runbook.md#outboxbacklogcritical
      - alert: OutboxBacklog
        expr: max by (job, topic, subscription) (outbox_messages{status="pending"}) > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "More than 1,000 messages are waiting."
          runbook: docs/runbook.md#outboxbacklog
      - alert: OutboxDelayCritical
        expr: max by (job, topic, subscription) (outbox_oldest_pending_age_seconds) > 86400
        labels: {severity: critical}
        annotations:
          summary: "A message has waited for more than a day."
          runbook: docs/runbook.md#outboxdelaycritical
      - alert: OutboxDelay
        expr: max by (job, topic, subscription) (outbox_oldest_pending_age_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: "A message has waited for more than an hour."
          runbook: docs/runbook.md#outboxdelay
      - alert: OutboxDeadLetters
        expr: max by (job, topic, subscription) (outbox_messages{status="dead"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A message is dead, and is no longer being tried."
          runbook: docs/runbook.md#outboxdeadletters
      - alert: OutboxSubscriptionAbandoned
        expr: min by (job, topic, subscription) (outbox_subscription_idle_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A subscription of {{ $labels.topic }} has had no worker for an hour, and keeps its messages from being deleted."
          runbook: docs/runbook.md#outboxsubscriptionabandoned
  - name: patrolsync
    rules:
      - alert: OSMServiceBlocked
        expr: max by (job) (osm_service_blocked) == 1
        labels: {severity: critical}
        annotations:
          summary: "OSM has blocked the application. Nothing syncs until an operator lifts the block."
          runbook: docs/runbook.md#osmserviceblocked
      # Each replica reports the last budget that it saw, and the lowest holds.
      - alert: OSMBudgetExhausted
        expr: min by (job, user_id) (osm_rate_limit_remaining) < 10
        labels: {severity: critical}
        annotations:
          summary: "User {{ $labels.user_id }} has fewer than 10 requests left."
          runbook: docs/runbook.md#osmbudgetexhausted
      - alert: OSMUsersBlocked
        expr: count by (job) (max by (job, user_id) (osm_user_blocked)) > 1
        labels: {severity: critical}
        annotations:
          summary: "OSM is refusing the requests of several users at once."
          runbook: docs/runbook.md#osmusersblocked
      - alert: AwardsRefused
        expr: sum by (job) (increase(score_outbox_store_errors_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The database did not store a submission. Its disk may be full."
          runbook: docs/runbook.md#awardsrefused
      - alert: OSMClientRejected
        expr: sum by (job) (increase(osm_api_errors_total{type="invalid_client"}[30m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "OSM does not accept the application's id or secret."
          runbook: docs/runbook.md#osmclientrejected
      # Paced writes use up a busy hour's budget, but reach the last 100 only in its last 5 minutes.
      - alert: OSMBudgetLow
        expr: min by (job, user_id) (osm_rate_limit_remaining and osm_rate_limit_reset_seconds > 600) < 100
        labels: {severity: warning}
        annotations:
          summary: "User {{ $labels.user_id }} has fewer than 100 requests for over 10 minutes."
          runbook: docs/runbook.md#osmbudgetlow
      # A lone board asks only when its scores expire, so it always misses.
      - alert: CacheMissesHigh
        expr: |-
          sum by (job) (increase(patrol_cache_requests_total{result="miss"}[30m]))
            / sum by (job) (increase(patrol_cache_requests_total[30m])) > 0.5
          and sum by (job) (increase(patrol_cache_requests_total[30m])) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "More than half of the requests for scores read OSM."
          runbook: docs/runbook.md#cachemisseshigh
      # It takes three errors, since one is often all of a quiet hour's calls.
      - alert: OSMErrorsHigh
        expr: |-
          sum by (job) (increase(osm_api_errors_total[15m]))
            / sum by (job) (increase(osm_api_request_duration_seconds_count[15m])) > 0.05
          and sum by (job) (increase(osm_api_errors_total[15m])) > 2.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "More than 5% of the calls to OSM fail."
          runbook: docs/runbook.md#osmerrorshigh
      # A board with stale scores may wait 30 minutes to ask again.
      - alert: ScoresStale
        expr: |-
          sum by (job) (increase(patrol_cache_age_seconds_count[35m]))
            - sum by (job) (increase(patrol_cache_age_seconds_bucket{le=~"3600(.0)?"}[35m])) > 0.5
          and sum by (job) (increase(patrol_cache_requests_total{result="stale"}[35m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Scores more than an hour old are being shown."
          runbook: docs/runbook.md#scoresstale
      - alert: AwardsInConflict
        expr: max by (job) (score_outbox_conflict_entries) > 0
        labels: {severity: warning}
        annotations:
          summary: "A leader must say whether an award was counted."
          runbook: docs/runbook.md#awardsinconflict
      - alert: AwardsFailed
        expr: max by (job) (score_outbox_failed_entries) > 0
        labels: {severity: warning}
        annotations:
          summary: "An award has failed, and a leader must retry or discard it."
          runbook: docs/runbook.md#awardsfailed
      # A cleanup that fails is tried again every 10 minutes.
      - alert: CleanupFailing
        expr: sum by (job) (increase(cleanup_failures_total[25m])) > 0
        for: 40m
        labels: {severity: warning}
        annotations:
          summary: "Old data is not being deleted."
          runbook: docs/runbook.md#cleanupfailing
      # A backup that fails is tried again every 5 minutes.
      - alert: BackupFailing
        expr: sum by (job) (increase(backup_failures_total[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Today's backup has not been made."
          runbook: docs/runbook.md#backupfailing
      - alert: TermEndingSoon
        expr: max by (job, section_id) (osm_term_days_remaining) <= 7
        labels: {severity: info}
        annotations:
          summary: "The term of section {{ $labels.section_id }} ends within 7 days."
          runbook: docs/runbook.md#termendingsoon
      - alert: OSMEndpointDeprecated
        expr: max by (job, endpoint, date) (osm_api_deprecated) == 1
        labels: {severity: info}
        annotations:
          summary: "OSM will remove {{ $labels.endpoint }} on {{ $labels.date }}."
          runbook: docs/runbook.md#osmendpointdeprecated
      - alert: OSMRateLimitStateChanged
        expr: sum by (job, state) (increase(osm_rate_limit_state_changes_total[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: "A user's rate-limit state became {{ $labels.state }}."
          runbook: docs/runbook.md#osmratelimitstatechanged

# Each alert fires just past its threshold, and is quiet just short of it.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: PatrolsyncDown fires
    interval: 1m
    input_series:
      - {series: 'up{job="patrolsync",instance="a"}', values: 0x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: PatrolsyncDown
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: critical, instance: "a"}
            exp_annotations:
              summary: "a does not answer."
              runbook: docs/runbook.md#patrolsyncdown
  - name: PatrolsyncDown is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="patrolsync",instance="a"}', values: 1x57 0 0 0}
    alert_rule_test:
      - eval_time: 60m
        alertname: PatrolsyncDown
        exp_alerts: []
  - name: DatabaseUnreadable fires
    interval: 1m
    input_series:
      - {series: 'up{job="patrolsync",instance="a"}', values: 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: DatabaseUnreadable
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: critical, instance: "a"}
            exp_annotations:
              summary: "a cannot read its database."
              runbook: docs/runbook.md#databaseunreadable
  - name: DatabaseUnreadable is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="patrolsync",instance="a"}', values: 1x90}
      - {series: 'outbox_pending_total{job="patrolsync",instance="a"}', values: 0x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: DatabaseUnreadable
        exp_alerts: []
  - name: WorkerCannotClaim fires
    interval: 1m
    input_series:
      - {series: 'outbox_claim_failing{job="patrolsync",instance="a",topic="t"}', values: 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: WorkerCannotClaim
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: critical, instance: "a"}
            exp_annotations:
              summary: "a cannot claim messages."
              runbook: docs/runbook.md#workercannotclaim
  - name: WorkerCannotClaim is quiet
    interval: 1m
    input_series:
      - {series: 'outbox_claim_failing{job="patrolsync",instance="a",topic="t"}', values: 0x57 1 1 1}
    alert_rule_test:
      - eval_time: 60m
        alertname: WorkerCannotClaim
        exp_alerts: []
  - name: OutboxHandlerStalled fires
    interval: 1m
    input_series:
      - {series: 'outbox_stalled_handlers{job="shop",instance="a",topic="t"}', values: 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxHandlerStalled
        exp_alerts:
          - exp_labels: {job: shop, topic: t, severity: critical, instance: "a"}
            exp_annotations:
              summary: "A handler on a has not returned."
              runbook: docs/runbook.md#outboxhandlerstalled
  - name: OutboxHandlerStalled is quiet
    interval: 1m
    input_series:
      - {series: 'outbox_stalled_handlers{job="shop",instance="a",topic="t"}', values: 0x57 1 1 1}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxHandlerStalled
        exp_alerts: []
  - name: OutboxLeasesLost fires
    interval: 1m
    input_series:
      - {series: 'outbox_lost_leases_total{job="shop",instance="a",topic="t"}', values: 0+1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxLeasesLost
        exp_alerts:
          - exp_labels: {job: shop, topic: t, severity: warning}
            exp_annotations:
              summary: "Workers keep losing their leases, so messages are delivered again."
              runbook: docs/runbook.md#outboxleaseslost
  - name: OutboxLeasesLost is quiet
    interval: 1m
    input_series:
      - {series: 'outbox_lost_leases_total{job="shop",instance="a",topic="t"}', values: 0x57 4 4 4}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxLeasesLost
        exp_alerts: []
  - name: OutboxBacklogCritical fires
    interval: 1m
    input_series:
      - {series: 'outbox_messages{status="pending",topic="t",job="patrolsync",instance="a"}', values: 10001x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxBacklogCritical
        exp_alerts:
          - exp_labels: {job: patrolsync, topic: t, severity: critical}
            exp_annotations:
              summary: "More than 10,000 messages are waiting."
              runbook: docs/runbook.md#outboxbacklogcritical
  - name: OutboxBacklogCritical is quiet
    interval: 1m
    input_series:
      - {series: 'outbox_messages{status="pending",topic="t",job="patrolsync",instance="a"}', values: 10000x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxBacklogCritical
        exp_alerts: []
  - name: OutboxBacklog fires
    interval: 1m
    input_series:
      - {series: 'outbox_messages{status="pending",topic="t",job="patrolsync",instance="a"}', values: 1001x90}
      - {series: 'outbox_messages{status="pending",topic="t",job="patrolsync",instance="b"}', values: 1001x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxBacklog
        exp_alerts:
          - exp_labels: {job: patrolsync, topic: t, severity: warning}
            exp_annotations:
              summary: "More than 1,000 messages are waiting."
              runbook: docs/runbook.md#outboxbacklog
  - name: OutboxBacklog is quiet
    interval: 1m
    input_series:
      - {series: 'outbox_messages{status="pending",topic="t",job="patrolsync",instance="a"}', values: 1000x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxBacklog
        exp_alerts: []
  - name: OutboxDelayCritical fires
    interval: 1m
    input_series:
      - {series: 'outbox_oldest_pending_age_seconds{topic="t",job="patrolsync",instance="a"}', values: 86401x90}
      - {series: 'outbox_oldest_pending_age_seconds{topic="t",job="patrolsync",instance="b"}', values: 86401x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxDelayCritical
        exp_alerts:
          - exp_labels: {job: patrolsync, topic: t, severity: critical}
            exp_annotations:
              summary: "A message has waited for more than a day."
              runbook: docs/runbook.md#outboxdelaycritical
  - name: OutboxDelayCritical is quiet
    interval: 1m
    input_series:
      - {series: 'outbox_oldest_pending_age_seconds{topic="t",job="patrolsync",instance="a"}', values: 86400x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxDelayCritical
        exp_alerts: []
  - name: OutboxDelay fires
    interval: 1m
    input_series:
      - {series: 'outbox_oldest_pending_age_seconds{topic="t",job="patrolsync",instance="a"}', values: 3601x90}
      - {series: 'outbox_oldest_pending_age_seconds{topic="t",job="patrolsync",instance="b"}', values: 3601x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxDelay
        exp_alerts:
          - exp_labels: {job: patrolsync, topic: t, severity: warning}
            exp_annotations:
              summary: "A message has waited for more than an hour."
              runbook: docs/runbook.md#outboxdelay
  - name: OutboxDelay is quiet
    interval: 1m
    input_series:
      - {series: 'outbox_oldest_pending_age_seconds{topic="t",job="patrolsync",instance="a"}', values: 3600x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxDelay
        exp_alerts: []
  - name: OutboxDeadLetters fires
    interval: 1m
    input_series:
      - {series: 'outbox_messages{status="dead",topic="t",subscription="mail",job="patrolsync",instance="a"}', values: 1x90}
      - {series: 'outbox_messages{status="dead",topic="t",subscription="mail",job="patrolsync",instance="b"}', values: 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxDeadLetters
        exp_alerts:
          - exp_labels: {job: patrolsync, topic: t, subscription: mail, severity: warning}
            exp_annotations:
              summary: "A message is dead, and is no longer being tried."
              runbook: docs/runbook.md#outboxdeadletters
  - name: OutboxDeadLetters is quiet
    interval: 1m
    input_series:
      - {series: 'outbox_messages{status="dead",topic="t",subscription="mail",job="patrolsync",instance="a"}', values: 0x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxDeadLetters
        exp_alerts: []
  - name: OutboxSubscriptionAbandoned fires
    interval: 1m
    input_series:
      - {series: 'outbox_subscription_idle_seconds{job="outbox-relay",instance="a",topic="t",subscription="old"}', values: 3601x90}
      - {series: 'outbox_subscription_idle_seconds{job="outbox-relay",instance="a",topic="t",subscription="mail"}', values: 30x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxSubscriptionAbandoned
        exp_alerts:
          - exp_labels: {job: outbox-relay, topic: t, subscription: old, severity: warning}
            exp_annotations:
              summary: "A subscription of t has had no worker for an hour, and keeps its messages from being deleted."
              runbook: docs/runbook.md#outboxsubscriptionabandoned
  - name: OutboxSubscriptionAbandoned is quiet
    interval: 1m
    input_series:
      - {series: 'outbox_subscription_idle_seconds{job="outbox-relay",instance="a",topic="t"}', values: 3600x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OutboxSubscriptionAbandoned
        exp_alerts: []
  - name: OSMServiceBlocked fires
    interval: 1m
    input_series:
      - {series: 'osm_service_blocked{job="patrolsync",instance="a"}', values: 1x90}
      - {series: 'osm_service_blocked{job="patrolsync",instance="b"}', values: 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMServiceBlocked
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: critical}
            exp_annotations:
              summary: "OSM has blocked the application. Nothing syncs until an operator lifts the block."
              runbook: docs/runbook.md#osmserviceblocked
  - name: OSMServiceBlocked is quiet
    interval: 1m
    input_series:
      - {series: 'osm_service_blocked{job="patrolsync",instance="a"}', values: 0x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMServiceBlocked
        exp_alerts: []
  - name: OSMBudgetExhausted fires
    interval: 1m
    input_series:
      - {series: 'osm_rate_limit_remaining{job="patrolsync",instance="a",user_id="7"}', values: 9x90}
      - {series: 'osm_rate_limit_remaining{job="patrolsync",instance="b",user_id="7"}', values: 800x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMBudgetExhausted
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: critical, user_id: "7"}
            exp_annotations:
              summary: "User 7 has fewer than 10 requests left."
              runbook: docs/runbook.md#osmbudgetexhausted
  - name: OSMBudgetExhausted is quiet
    interval: 1m
    input_series:
      - {series: 'osm_rate_limit_remaining{job="patrolsync",instance="a",user_id="7"}', values: 10x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMBudgetExhausted
        exp_alerts: []
  - name: OSMUsersBlocked fires
    interval: 1m
    input_series:
      - {series: 'osm_user_blocked{job="patrolsync",instance="a",user_id="7"}', values: 1x90}
      - {series: 'osm_user_blocked{job="patrolsync",instance="a",user_id="8"}', values: 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMUsersBlocked
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: critical}
            exp_annotations:
              summary: "OSM is refusing the requests of several users at once."
              runbook: docs/runbook.md#osmusersblocked
  - name: OSMUsersBlocked is quiet
    interval: 1m
    input_series:
      - {series: 'osm_user_blocked{job="patrolsync",instance="a",user_id="7"}', values: 1x90}
      - {series: 'osm_user_blocked{job="patrolsync",instance="b",user_id="7"}', values: 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMUsersBlocked
        exp_alerts: []
  - name: AwardsRefused fires
    interval: 1m
    input_series:
      - {series: 'score_outbox_store_errors_total{job="patrolsync",instance="a"}', values: 0x55 1x30}
    alert_rule_test:
      - eval_time: 60m
        alertname: AwardsRefused
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: critical}
            exp_annotations:
              summary: "The database did not store a submission. Its disk may be full."
              runbook: docs/runbook.md#awardsrefused
  - name: AwardsRefused is quiet
    interval: 1m
    input_series:
      - {series: 'score_outbox_store_errors_total{job="patrolsync",instance="a"}', values: 0 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: AwardsRefused
        exp_alerts: []
  - name: OSMClientRejected fires
    interval: 1m
    input_series:
      - {series: 'osm_api_errors_total{job="patrolsync",instance="a",type="invalid_client"}', values: 0x55 1x30}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMClientRejected
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: critical}
            exp_annotations:
              summary: "OSM does not accept the application's id or secret."
              runbook: docs/runbook.md#osmclientrejected
  - name: OSMClientRejected is quiet
    interval: 1m
    input_series:
      - {series: 'osm_api_errors_total{job="patrolsync",instance="a",type="invalid_client"}', values: 0 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMClientRejected
        exp_alerts: []
  - name: OSMBudgetLow fires
    interval: 1m
    input_series:
      - {series: 'osm_rate_limit_remaining{job="patrolsync",instance="a",user_id="7"}', values: 99x90}
      - {series: 'osm_rate_limit_reset_seconds{job="patrolsync",instance="a",user_id="7"}', values: 601x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMBudgetLow
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: warning, user_id: "7"}
            exp_annotations:
              summary: "User 7 has fewer than 100 requests for over 10 minutes."
              runbook: docs/runbook.md#osmbudgetlow
  - name: OSMBudgetLow is quiet
    interval: 1m
    input_series:
      - {series: 'osm_rate_limit_remaining{job="patrolsync",instance="a",user_id="7"}', values: 100x90}
      - {series: 'osm_rate_limit_reset_seconds{job="patrolsync",instance="a",user_id="7"}', values: 3000x90}
      - {series: 'osm_rate_limit_remaining{job="patrolsync",instance="a",user_id="8"}', values: 40x90}
      - {series: 'osm_rate_limit_reset_seconds{job="patrolsync",instance="a",user_id="8"}', values: 600x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMBudgetLow
        exp_alerts: []
  - name: CacheMissesHigh fires
    interval: 1m
    input_series:
      - {series: 'patrol_cache_requests_total{job="patrolsync",instance="a",result="miss"}', values: 0+6x90}
      - {series: 'patrol_cache_requests_total{job="patrolsync",instance="a",result="hit"}', values: 0+5x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: CacheMissesHigh
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: warning}
            exp_annotations:
              summary: "More than half of the requests for scores read OSM."
              runbook: docs/runbook.md#cachemisseshigh
  - name: CacheMissesHigh is quiet
    interval: 1m
    input_series:
      - {series: 'patrol_cache_requests_total{job="patrolsync",instance="a",result="miss"}', values: 0+5x90}
      - {series: 'patrol_cache_requests_total{job="patrolsync",instance="a",result="hit"}', values: 0+6x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: CacheMissesHigh
        exp_alerts: []
  - name: CacheMissesHigh is quiet in a second case
    interval: 1m
    input_series:
      - {series: 'patrol_cache_requests_total{job="patrolsync",instance="a",result="miss"}', values: 0+1x90}
      - {series: 'patrol_cache_requests_total{job="patrolsync",instance="a",result="hit"}', values: 0x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: CacheMissesHigh
        exp_alerts: []
  - name: OSMErrorsHigh fires
    interval: 1m
    input_series:
      - {series: 'osm_api_errors_total{job="patrolsync",instance="a",type="unavailable"}', values: 0+6x90}
      - {series: 'osm_api_request_duration_seconds_count{job="patrolsync",instance="a"}', values: 0+100x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMErrorsHigh
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: warning}
            exp_annotations:
              summary: "More than 5% of the calls to OSM fail."
              runbook: docs/runbook.md#osmerrorshigh
  - name: OSMErrorsHigh is quiet
    interval: 1m
    input_series:
      - {series: 'osm_api_errors_total{job="patrolsync",instance="a",type="unavailable"}', values: 0+4x90}
      - {series: 'osm_api_request_duration_seconds_count{job="patrolsync",instance="a"}', values: 0+100x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMErrorsHigh
        exp_alerts: []
  - name: OSMErrorsHigh is quiet in a second case
    interval: 1m
    input_series:
      - {series: 'osm_api_errors_total{job="patrolsync",instance="a",type="unavailable"}', values: 0x50 1x40}
      - {series: 'osm_api_request_duration_seconds_count{job="patrolsync",instance="a"}', values: 0x50 1x40}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMErrorsHigh
        exp_alerts: []
  - name: ScoresStale fires
    interval: 1m
    input_series:
      - {series: 'patrol_cache_age_seconds_count{job="patrolsync",instance="a"}', values: 0+1x90}
      - {series: 'patrol_cache_age_seconds_bucket{job="patrolsync",instance="a",le="3600"}', values: 0+1x54 54x40}
      - {series: 'patrol_cache_requests_total{job="patrolsync",instance="a",result="stale"}', values: 0+1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: ScoresStale
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: warning}
            exp_annotations:
              summary: "Scores more than an hour old are being shown."
              runbook: docs/runbook.md#scoresstale
  - name: ScoresStale is quiet
    interval: 1m
    input_series:
      - {series: 'patrol_cache_age_seconds_count{job="patrolsync",instance="a"}', values: 0+1x90}
      - {series: 'patrol_cache_age_seconds_bucket{job="patrolsync",instance="a",le="3600.0"}', values: 0+1x90}
      - {series: 'patrol_cache_requests_total{job="patrolsync",instance="a",result="stale"}', values: 0+1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: ScoresStale
        exp_alerts: []
  - name: ScoresStale is quiet in a second case
    interval: 1m
    input_series:
      - {series: 'patrol_cache_age_seconds_count{job="patrolsync",instance="a"}', values: 0+1x90}
      - {series: 'patrol_cache_age_seconds_bucket{job="patrolsync",instance="a",le="3600"}', values: 0x90}
      - {series: 'patrol_cache_requests_total{job="patrolsync",instance="a",result="stale"}', values: 0x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: ScoresStale
        exp_alerts: []
  - name: AwardsInConflict fires
    interval: 1m
    input_series:
      - {series: 'score_outbox_conflict_entries{job="patrolsync",instance="a"}', values: 1x90}
      - {series: 'score_outbox_conflict_entries{job="patrolsync",instance="b"}', values: 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: AwardsInConflict
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: warning}
            exp_annotations:
              summary: "A leader must say whether an award was counted."
              runbook: docs/runbook.md#awardsinconflict
  - name: AwardsInConflict is quiet
    interval: 1m
    input_series:
      - {series: 'score_outbox_conflict_entries{job="patrolsync",instance="a"}', values: 0x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: AwardsInConflict
        exp_alerts: []
  - name: AwardsFailed fires
    interval: 1m
    input_series:
      - {series: 'score_outbox_failed_entries{job="patrolsync",instance="a"}', values: 1x90}
      - {series: 'score_outbox_failed_entries{job="patrolsync",instance="b"}', values: 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: AwardsFailed
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: warning}
            exp_annotations:
              summary: "An award has failed, and a leader must retry or discard it."
              runbook: docs/runbook.md#awardsfailed
  - name: AwardsFailed is quiet
    interval: 1m
    input_series:
      - {series: 'score_outbox_failed_entries{job="patrolsync",instance="a"}', values: 0x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: AwardsFailed
        exp_alerts: []
  - name: CleanupFailing fires
    interval: 1m
    input_series:
      - {series: 'cleanup_failures_total{job="patrolsync",instance="a"}', values: 0x9 1x9 2x9 3x9 4x9 5x9 6x9}
    alert_rule_test:
      - eval_time: 60m
        alertname: CleanupFailing
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: warning}
            exp_annotations:
              summary: "Old data is not being deleted."
              runbook: docs/runbook.md#cleanupfailing
  - name: CleanupFailing is quiet
    interval: 1m
    input_series:
      - {series: 'cleanup_failures_total{job="patrolsync",instance="a"}', values: 0x40 1x50}
    alert_rule_test:
      - eval_time: 60m
        alertname: CleanupFailing
        exp_alerts: []
  - name: BackupFailing fires
    interval: 1m
    input_series:
      - {series: 'backup_failures_total{job="patrolsync",instance="a"}', values: 0x24 1x4 2x4 3x4 4x4 5x4 6x4 7x4 8x4}
    alert_rule_test:
      - eval_time: 60m
        alertname: BackupFailing
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: warning}
            exp_annotations:
              summary: "Today's backup has not been made."
              runbook: docs/runbook.md#backupfailing
  - name: BackupFailing is quiet
    interval: 1m
    input_series:
      - {series: 'backup_failures_total{job="patrolsync",instance="a"}', values: 0x39 1x4 2x4 3x40}
    alert_rule_test:
      - eval_time: 60m
        alertname: BackupFailing
        exp_alerts: []
  - name: TermEndingSoon fires
    interval: 1m
    input_series:
      - {series: 'osm_term_days_remaining{job="patrolsync",instance="a",section_id="9001"}', values: 7x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: TermEndingSoon
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: info, section_id: "9001"}
            exp_annotations:
              summary: "The term of section 9001 ends within 7 days."
              runbook: docs/runbook.md#termendingsoon
  - name: TermEndingSoon is quiet
    interval: 1m
    input_series:
      - {series: 'osm_term_days_remaining{job="patrolsync",instance="a",section_id="9001"}', values: 7.1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: TermEndingSoon
        exp_alerts: []
  - name: OSMEndpointDeprecated fires
    interval: 1m
    input_series:
      - {series: 'osm_api_deprecated{job="patrolsync",instance="a",endpoint="patrols",date="2030-01-01"}', values: 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMEndpointDeprecated
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: info, endpoint: "patrols", date: "2030-01-01"}
            exp_annotations:
              summary: "OSM will remove patrols on 2030-01-01."
              runbook: docs/runbook.md#osmendpointdeprecated
  - name: OSMEndpointDeprecated is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="patrolsync",instance="a"}', values: 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMEndpointDeprecated
        exp_alerts: []
  - name: OSMRateLimitStateChanged fires
    interval: 1m
    input_series:
      - {series: 'osm_rate_limit_state_changes_total{job="patrolsync",instance="a",state="DEGRADED"}', values: 0x55 1x30}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMRateLimitStateChanged
        exp_alerts:
          - exp_labels: {job: patrolsync, severity: info, state: "DEGRADED"}
            exp_annotations:
              summary: "A user's rate-limit state became DEGRADED."
              runbook: docs/runbook.md#osmratelimitstatechanged
  - name: OSMRateLimitStateChanged is quiet
    interval: 1m
    input_series:
      - {series: 'osm_rate_limit_state_changes_total{job="patrolsync",instance="a",state="DEGRADED"}', values: 0 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMRateLimitStateChanged
        exp_alerts: []

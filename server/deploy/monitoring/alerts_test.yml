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
              description: "A start that fails says why on the last line of its log. If the process runs, check that Prometheus can reach OPS_ADDR, which is loopback by default. Phones keep their awards meanwhile."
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
              description: "The alerts on queues are blind too. patrolsync doctor gives the error, and the process reconnects by itself. If the data is damaged or gone, restore a backup."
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
              description: "The log's claim_failed has the error. The usual causes are a database that is read-only after a failover, a role that lacks a right, and a pooler. The worker recovers by itself once the cause is mended."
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
              description: "The log's handler_overdue names a message. Restart the process, and give the handler's calls a deadline. If they are meant to take so long, set HandlerTimeout."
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
              description: "Check that the database answers, and that Postgres or its pooler has a connection to spare. Messages whose leases keep expiring end up dead."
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
              description: "Do as for OutboxBacklog, and watch the database's disk."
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
              description: "Open /console/ on OPS_ADDR. If there are recent errors, mend the destination. If there are only successes, raise SYNC_CONCURRENCY (the relay's OUTBOX_CONCURRENCY) or add a replica. If there are neither, no worker is running."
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
              description: "Do as for OutboxDelay. If the messages are awards, tell the leaders that OSM's totals are behind, so that they do not add the points there by hand."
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
              description: "The console, at /console/ on OPS_ADDR, shows the message's last error and its next try. Mend that cause. The next try can be hours away, so retry the message from the console."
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
              description: "Read its error in the console, mend the cause, and redrive it, which needs INTERNAL_ADMIN_ENABLED. In patrolsync it is a failed award, and a redrive never applies an award twice."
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
              description: "Start its worker again. If it is no longer wanted, remove it with outbox-relay unsubscribe."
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
              description: "Awards are still accepted, and restarting lifts nothing. Read the log before service_blocked for the cause, and ask OSM's support to lift the block. Only then run patrolsync unblock, since more calls can make a block permanent."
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
              description: "Reads for boards have stopped, which keeps the rest for awards. At 0 this leader's awards wait for the next hour, and nothing is lost. If it recurs, do as for OSMBudgetLow."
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
              description: "The server keeps within the budgets that OSM reports, so look for a second installation that uses the same application, or a change in OSM's limits. Raise CACHE_TTL meanwhile."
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
              description: "Check df and the log's error, then make room. No restart is needed, and the phone sends the award again. Never delete patrolsync.db-wal, which holds accepted awards."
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
              description: "Nobody can sign in, and no token can be refreshed. Correct OSM_CLIENT_ID and OSM_CLIENT_SECRET, and restart. Then have leaders retry any awards that have failed."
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
              description: "Writes are paced, so a busy evening alone does not cause this. The dashboard's Calls panel shows what spends the requests. If reads do, raise CACHE_TTL."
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
              description: "Check that CACHE_TTL is not very short, and that Redis answers and is not evicting keys. Many sections with one board each also cause this, harmlessly."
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
              description: "Look at the type label of osm_api_errors_total. For unavailable, check the network and wait for OSM. For bad_reply, gone or refused, OSM's API may have changed, so upgrade. For revoked or token_dead, have the leaders sign in again. For forbidden, a leader has lost a right in OSM."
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
              description: "OSM cannot be read. If no other alert names the cause, a leader of the section probably has to sign in again. patrolsync doctor counts the revoked logins."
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
              description: "The log's award_conflict names the section. Ask one of its leaders to compare the history with OSM, and to answer the app's question. An operator cannot answer for them. Later awards go on meanwhile."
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
              description: "The log's award_failed names the section, whose history gives the reason. A redrive from the console retries the failed awards of every section."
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
              description: "The log's cleanup_failed has the error. The cleanup needs the database to take writes, and Redis to answer if there is one."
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
              description: "The log's backup_failed has the error. Check that BACKUP_DIR is mounted, has room for a copy of the database, and can be written by the server's user."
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
              description: "Have the next term added in OSM. Between terms awards still sync, but boards show no scores unless the section has chosen to keep them up."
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
              description: "Upgrade before then, to a release that does without the endpoint. This alert lasts until the process restarts."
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
              description: "The log's level_changed names the user. This needs no action by itself."
  - name: OSMRateLimitStateChanged is quiet
    interval: 1m
    input_series:
      - {series: 'osm_rate_limit_state_changes_total{job="patrolsync",instance="a",state="DEGRADED"}', values: 0 1x90}
    alert_rule_test:
      - eval_time: 60m
        alertname: OSMRateLimitStateChanged
        exp_alerts: []

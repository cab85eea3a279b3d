# Prometheus alerts. Name the scrape jobs patrolsync and outbox-relay. Each description says what to do.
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
          description: "A start that fails says why on the last line of its log. If the process runs, check that Prometheus can reach OPS_ADDR, which is loopback by default. Phones keep their awards meanwhile."
      # A gauge that cannot be read is absent, which silences the alerts on it.
      - alert: DatabaseUnreadable
        expr: |-
          up{job=~"patrolsync|outbox-relay"} == 1
          unless on (job, instance) outbox_pending_total
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read its database."
          description: "The alerts on queues are blind too. patrolsync doctor gives the error, and the process reconnects by itself. If the data is damaged or gone, restore a backup."
      - alert: WorkerCannotClaim
        expr: max by (job, instance) (outbox_claim_failing) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot claim messages."
          description: "The log's claim_failed has the error. The usual causes are a database that is read-only after a failover, a role that lacks a right, and a pooler. The worker recovers by itself once the cause is mended."
      - alert: OutboxHandlerStalled
        expr: max by (job, instance, topic, subscription) (outbox_stalled_handlers) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A handler on {{ $labels.instance }} has not returned."
          description: "The log's handler_overdue names a message. Restart the process, and give the handler's calls a deadline. If they are meant to take so long, set HandlerTimeout."
      - alert: OutboxLeasesLost
        expr: sum by (job, topic, subscription) (increase(outbox_lost_leases_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Workers keep losing their leases, so messages are delivered again."
          description: "Check that the database answers, and that Postgres or its pooler has a connection to spare. Messages whose leases keep expiring end up dead."
      - alert: OutboxBacklogCritical
        expr: max by (job, topic, subscription) (outbox_messages{status="pending"}) > 10000
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "More than 10,000 messages are waiting."
          description: "Do as for OutboxBacklog, and watch the database's disk."
      - alert: OutboxBacklog
        expr: max by (job, topic, subscription) (outbox_messages{status="pending"}) > 1000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "More than 1,000 messages are waiting."
          description: "Open /console/ on OPS_ADDR. If there are recent errors, mend the destination. If there are only successes, raise SYNC_CONCURRENCY (the relay's OUTBOX_CONCURRENCY) or add a replica. If there are neither, no worker is running."
      - alert: OutboxDelayCritical
        expr: max by (job, topic, subscription) (outbox_oldest_pending_age_seconds) > 86400
        labels: {severity: critical}
        annotations:
          summary: "A message has waited for more than a day."
          description: "Do as for OutboxDelay. If the messages are awards, tell the leaders that OSM's totals are behind, so that they do not add the points there by hand."
      - alert: OutboxDelay
        expr: max by (job, topic, subscription) (outbox_oldest_pending_age_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: "A message has waited for more than an hour."
          description: "The console, at /console/ on OPS_ADDR, shows the message's last error and its next try. Mend that cause. The next try can be hours away, so retry the message from the console."
      - alert: OutboxDeadLetters
        expr: max by (job, topic, subscription) (outbox_messages{status="dead"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "A message is dead, and is no longer being tried."
          description: "Read its error in the console, mend the cause, and redrive it, which needs INTERNAL_ADMIN_ENABLED. In patrolsync it is a failed award, and a redrive never applies an award twice."
      - alert: OutboxSubscriptionAbandoned
        expr: min by (job, topic, subscription) (outbox_subscription_idle_seconds) > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A subscription of {{ $labels.topic }} has had no worker for an hour, and keeps its messages from being deleted."
          description: "Start its worker again. If it is no longer wanted, remove it with outbox-relay unsubscribe."
  - name: patrolsync
    rules:
      - alert: OSMServiceBlocked
        expr: max by (job) (osm_service_blocked) == 1
        labels: {severity: critical}
        annotations:
          summary: "OSM has blocked the application. Nothing syncs until an operator lifts the block."
          description: "Awards are still accepted, and restarting lifts nothing. Read the log before service_blocked for the cause, and ask OSM's support to lift the block. Only then run patrolsync unblock, since more calls can make a block permanent."
      # Each replica reports the last budget that it saw, and the lowest holds.
      - alert: OSMBudgetExhausted
        expr: min by (job, user_id) (osm_rate_limit_remaining) < 10
        labels: {severity: critical}
        annotations:
          summary: "User {{ $labels.user_id }} has fewer than 10 requests left."
          description: "Reads for boards have stopped, which keeps the rest for awards. At 0 this leader's awards wait for the next hour, and nothing is lost. If it recurs, do as for OSMBudgetLow."
      - alert: OSMUsersBlocked
        expr: count by (job) (max by (job, user_id) (osm_user_blocked)) > 1
        labels: {severity: critical}
        annotations:
          summary: "OSM is refusing the requests of several users at once."
          description: "The server keeps within the budgets that OSM reports, so look for a second installation that uses the same application, or a change in OSM's limits. Raise CACHE_TTL meanwhile."
      - alert: AwardsRefused
        expr: sum by (job) (increase(score_outbox_store_errors_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The database did not store a submission. Its disk may be full."
          description: "Check df and the log's error, then make room. No restart is needed, and the phone sends the award again. Never delete patrolsync.db-wal, which holds accepted awards."
      - alert: OSMClientRejected
        expr: sum by (job) (increase(osm_api_errors_total{type="invalid_client"}[30m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "OSM does not accept the application's id or secret."
          description: "Nobody can sign in, and no token can be refreshed. Correct OSM_CLIENT_ID and OSM_CLIENT_SECRET, and restart. Then have leaders retry any awards that have failed."
      # Paced writes use up a busy hour's budget, but reach the last 100 only in its last 5 minutes.
      - alert: OSMBudgetLow
        expr: min by (job, user_id) (osm_rate_limit_remaining and osm_rate_limit_reset_seconds > 600) < 100
        labels: {severity: warning}
        annotations:
          summary: "User {{ $labels.user_id }} has fewer than 100 requests for over 10 minutes."
          description: "Writes are paced, so a busy evening alone does not cause this. The dashboard's Calls panel shows what spends the requests. If reads do, raise CACHE_TTL."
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
          description: "Check that CACHE_TTL is not very short, and that Redis answers and is not evicting keys. Many sections with one board each also cause this, harmlessly."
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
          description: "Look at the type label of osm_api_errors_total. For unavailable, check the network and wait for OSM. For bad_reply, gone or refused, OSM's API may have changed, so upgrade. For revoked or token_dead, have the leaders sign in again. For forbidden, a leader has lost a right in OSM."
      # A board with stale scores may wait 30 minutes to ask again.
      - alert: ScoresStale
        expr: |-
          sum by (job) (increase(patrol_cache_age_seconds_count[35m]))
            - sum by (job) (increase(patrol_cache_age_seconds_bucket{le=~"3600(.0)?"}[35m])) > 0.5
          and sum by (job) (increase(patrol_cache_requests_total{result="stale"}[35m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Scores more than an hour old are being shown."
          description: "OSM cannot be read. If no other alert names the cause, a leader of the section probably has to sign in again. patrolsync doctor counts the revoked logins."
      - alert: AwardsInConflict
        expr: max by (job) (score_outbox_conflict_entries) > 0
        labels: {severity: warning}
        annotations:
          summary: "A leader must say whether an award was counted."
          description: "The log's award_conflict names the section. Ask one of its leaders to compare the history with OSM, and to answer the app's question. An operator cannot answer for them. Later awards go on meanwhile."
      - alert: AwardsFailed
        expr: max by (job) (score_outbox_failed_entries) > 0
        labels: {severity: warning}
        annotations:
          summary: "An award has failed, and a leader must retry or discard it."
          description: "The log's award_failed names the section, whose history gives the reason. A redrive from the console retries the failed awards of every section."
      # A cleanup that fails is tried again every 10 minutes.
      - alert: CleanupFailing
        expr: sum by (job) (increase(cleanup_failures_total[25m])) > 0
        for: 40m
        labels: {severity: warning}
        annotations:
          summary: "Old data is not being deleted."
          description: "The log's cleanup_failed has the error. The cleanup needs the database to take writes, and Redis to answer if there is one."
      # A backup that fails is tried again every 5 minutes.
      - alert: BackupFailing
        expr: sum by (job) (increase(backup_failures_total[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Today's backup has not been made."
          description: "The log's backup_failed has the error. Check that BACKUP_DIR is mounted, has room for a copy of the database, and can be written by the server's user."
      - alert: TermEndingSoon
        expr: max by (job, section_id) (osm_term_days_remaining) <= 7
        labels: {severity: info}
        annotations:
          summary: "The term of section {{ $labels.section_id }} ends within 7 days."
          description: "Have the next term added in OSM. Between terms awards still sync, but boards show no scores unless the section has chosen to keep them up."
      - alert: OSMEndpointDeprecated
        expr: max by (job, endpoint, date) (osm_api_deprecated) == 1
        labels: {severity: info}
        annotations:
          summary: "OSM will remove {{ $labels.endpoint }} on {{ $labels.date }}."
          description: "Upgrade before then, to a release that does without the endpoint. This alert lasts until the process restarts."
      - alert: OSMRateLimitStateChanged
        expr: sum by (job, state) (increase(osm_rate_limit_state_changes_total[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: "A user's rate-limit state became {{ $labels.state }}."
          description: "The log's level_changed names the user. This needs no action by itself."

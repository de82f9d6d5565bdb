# Alerts for Mantid, on the labels that prometheus.yml gives.
groups:
  - name: mantid-masters
    rules:
      - alert: MantidNoLeader
        expr: max by (installation) (mantid_master_leader) == 0 or absent(mantid_master_leader)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No master leads, so no job is changed, scaled or replaced. Events keep flowing.
          action: Run `mantid operator peers`, and start the masters that are down.
      - alert: MantidMasterDown
        # One that was stopped in good order has left Consul, and so is no target.
        expr: max by (installation) (mantid_master_members) - count by (installation) (mantid_master_members) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} of the masters do not answer."
          action: Run `mantid operator peers`, and start or replace them before another is lost.
      - alert: MantidMasterBehind
        expr: mantid_master_applied_index < on (installation) group_left max by (installation) (mantid_master_applied_index offset 2m)
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The master at {{ $labels.instance }} is over two minutes behind the others.
          action: Check its disk, and its link to the leader.
      - alert: MantidMasterLoopFailing
        expr: rate(mantid_master_loop_failures_total[2m]) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The master at {{ $labels.instance }} cannot {{ $labels.loop }}.
          action: Run `mantid doctor`, and read that master's log.
      - alert: MantidCertificateExpiring
        expr: mantid_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.certificate }} certificate at {{ $labels.instance }} ends in {{ $value | humanizeDuration }}.
          action: For a master, run `mantid operator renew`. A worker renews its own once it reaches a master.
      - alert: MantidPluginDown
        expr: mantid_plugin_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The scaling plugin {{ $labels.plugin }} does not run at {{ $labels.instance }}, so its stages do not shrink.
          action: Read that master's log for the cause.

  - name: mantid-jobs
    rules:
      - alert: MantidWorkersMissing
        expr: max by (installation, cluster) (mantid_cluster_wanted_workers - mantid_cluster_started_workers) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: The cluster {{ $labels.cluster }} lacks {{ $value }} workers.
          action: Run `mantid job status {{ $labels.cluster }}` for the cause.
      - alert: MantidNoRoom
        expr: max by (installation) (mantid_unplaced_workers) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Nomad has no room for {{ $value }} workers.
          action: Add Nomad clients, or stop a job.
      - alert: MantidWorkerCutOff
        expr: mantid_worker_registered == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The masters do not know the worker of {{ $labels.job_id }} at {{ $labels.instance }}.
          action: Run `mantid job logs {{ $labels.job_id }}`.
      - alert: MantidJobLosingEvents
        expr: sum by (installation, job_id, reason) (rate(mantid_stage_events_dropped_total[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job_id }} loses {{ $value | humanize }} events a second ({{ $labels.reason }})."
          action: Run `mantid job status {{ $labels.job_id }}` and `mantid job explain {{ $labels.job_id }}`.
      - alert: MantidSourceOverloaded
        expr: sum by (installation, job_id) (rate(mantid_source_events_dropped_total{reason="worker_slow"}[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Applications drop {{ $value | humanize }} events a second, since {{ $labels.job_id }} does not keep up.
          action: Give it more workers with `mantid job scale`, or raise its policy's maximum.
      - alert: MantidAuditEntriesLost
        expr: increase(mantid_worker_audit_dropped_total[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: Queries at {{ $labels.job_id }} are missing from the audit log.
          action: They are in the worker's own log; run `mantid job logs {{ $labels.job_id }}`.

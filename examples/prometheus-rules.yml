# Alert rules for `runwatch --prometheus`. runwatch has done the judging, so they stay short.
# The `for` of a minute lets a runwatch that has just started read its logs to the end.
groups:
  - name: runwatch
    rules:
      - alert: TrainingRunFailed
        expr: runwatch_run_state{state="failed"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Run {{ $labels.run }} has failed"

      - alert: TrainingRunStalled
        expr: runwatch_run_state{state="stalled"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Run {{ $labels.run }} makes no progress"

      # A run that has failed or stalled has its alert above, and a lost host has its own below.
      - alert: TrainingFinding
        expr: |
          runwatch_findings_active{severity!="info", kind!="unreachable"}
            unless on (instance, run) runwatch_run_state{state=~"failed|stalled|finished"} == 1
        for: 2m
        annotations:
          summary: "{{ $labels.kind }} in {{ or $labels.run $labels.host }}"

      - alert: TrainingHostLost
        expr: runwatch_host_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "runwatch cannot read {{ $labels.host }}"

      - alert: RunwatchBlind
        expr: up{job="runwatch"} == 0 or time() - runwatch_snapshot_timestamp_seconds > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "runwatch at {{ $labels.instance }} has stopped watching"

# Alerts on the metrics of `isingwatch watch --metrics PORT`. Name this file under rule_files in prometheus.yml.
groups:
  - name: isingwatch
    rules:
      # No `for`: the monitor has already waited for as much evidence as --arl asks.
      # While scrapes fail, an alert that is firing goes on, for up to an hour. Otherwise it would page again.
      - alert: IsingwatchChange
        expr: >-
          isingwatch_open_alarm{adopted!="true"} == 1
          or (
            last_over_time(isingwatch_open_alarm{adopted!="true"}[1h])
            and on (job, instance) up == 0
            and on (job, instance, unit, row, severity) ALERTS{alertname="IsingwatchChange"}
          )
        labels:
          # An empty label is dropped. The annotations still see it.
          summary: ''
          began: ''
          adopted: ''
        annotations:
          summary: '{{ $labels.summary }}'
          description: >-
            {{ $labels.began }} Suspects, the most to blame first: {{ $labels.suspects }}.
            If it is harmless: isingwatch accept STATE {{ $labels.row }}

      - alert: IsingwatchMissedChange
        expr: >-
          isingwatch_missed_alarm == 1
          or (
            last_over_time(isingwatch_missed_alarm[10m])
            and on (job, instance) up == 0
            and on (job, instance, unit, row) ALERTS{alertname="IsingwatchMissedChange"}
          )
        labels:
          severity: warning
          summary: ''
          began: ''
        annotations:
          summary: 'Found in catching up, and no longer open. {{ $labels.summary }}'
          description: '{{ $labels.began }} Suspects, the most to blame first: {{ $labels.suspects }}.'

      - alert: IsingwatchBlind
        # Columns that are excluded on purpose are no blindness.
        expr: isingwatch_watched_ratio < 0.5 unless isingwatch_watched_ratio + isingwatch_excluded_ratio >= 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.instance }} watches only {{ $value | humanizePercentage }} of its columns'
          description: The columns are silent or stuck, or the monitor is still training. Its log says which.

      - alert: IsingwatchBehind
        expr: time() - isingwatch_last_row_timestamp_seconds > 2 * isingwatch_expected_lag_seconds + 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The last row that {{ $labels.instance }} read is {{ $value | humanizeDuration }} old'
          description: Its source is down or gives nothing, or rows come faster than it can read them.

      - alert: IsingwatchDown
        expr: up == 0 and on (job, instance) last_over_time(isingwatch_open_alarms[1w])
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'The monitor at {{ $labels.instance }} does not answer'
          description: Nothing is being watched. With --state and --prometheus, it catches up once it is started.

# Alert rules for Prometheus; name this file under rule_files. docs/reference/metrics.md explains the metrics.
groups:
  - name: seawall
    rules:
      - alert: SeawallRedisDegraded
        # The second part finds a Redis that comes and goes between scrapes.
        expr: seawall_redis_healthy == 0 or increase(seawall_redis_errors_total[1m]) > 5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot rely on Redis"
          description: Shared limits follow on_redis_error meanwhile. seawall status gives the cause.

      - alert: SeawallRefusalsSurging
        # Over ten a second, and five times the rate of the hour before. Faults of the upstream are no refusals.
        expr: |
          sum without (reason) (rate(seawall_refused_total{reason!~"upstream_.*"}[5m])) > 10
          unless
          sum without (reason) (rate(seawall_refused_total{reason!~"upstream_.*"}[5m]))
            <= 5 * sum without (reason) (rate(seawall_refused_total{reason!~"upstream_.*"}[1h] offset 15m))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses far more than usual"
          description: This is an attack, or a limit that was just tightened. seawall top shows who is refused.

      - alert: SeawallGoodClientsRefused
        # Over one for each hundred requests that pass, and more than a stray few.
        expr: |
          rate(seawall_good_refused_total[5m]) > 0.1
          and
          rate(seawall_good_refused_total[5m]) > 0.01 * sum without (class) (rate(seawall_passed_total[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses real people"
          description: A limit or a rule is probably too strict. seawall tail --rank member,returning shows which one refuses.

      - alert: SeawallUpstreamSaturated
        # Without --upstream-concurrency there is no queue, and saturation shows as timeouts: one for twenty replies.
        expr: |
          avg_over_time(seawall_upstream_overloaded[2m]) > 0.5
          or
          sum without (reason) (rate(seawall_refused_total{reason="upstream_timeout"}[2m])) > 0.1
            > 0.05 * sum without (class) (rate(seawall_passed_total[2m]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "An upstream of {{ $labels.instance }} cannot keep up"
          description: seawall top --group cohort --by upstream_time shows who takes its time.

      - alert: SeawallTableNearlyFull
        expr: seawall_table_keys / seawall_table_capacity_keys > 0.85
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The counter table of {{ $labels.instance }} is {{ $value | humanizePercentage }} full"
          description: In a full table, clients are counted less exactly. Raise --max-keys.

      - alert: SeawallRuleSuggested
        expr: avg_over_time(seawall_rule_suggested[2m]) > 0.5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "One rule would stop what overloads {{ $labels.instance }}"
          description: seawall top and the dashboard show the rule. It is never applied unasked.

      - alert: SeawallCertificateEnding
        # Seawall renews the usual certificates a month before their end, and six-day ones two days before.
        expr: seawall_certificate_expiry_timestamp_seconds - time() < 36 * 3600
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "The certificate for {{ $labels.name }} on {{ $labels.instance }} is missing, or about to end"
          description: For one that Seawall orders, seawall status gives the authority's words.

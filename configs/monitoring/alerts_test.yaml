# promtool test rules alerts_test.yaml. Each instance is named for what happens on it.
rule_files: [alerts.yaml]
evaluation_interval: 30s
tests:
  - name: Redis degraded
    interval: 30s
    input_series:
      - {series: 'seawall_redis_healthy{instance="down"}', values: '1x4 0x20'}
      - {series: 'seawall_redis_healthy{instance="blip"}', values: '1x15 0 0 1x8'}
      - {series: 'seawall_redis_healthy{instance="flapping"}', values: '1x25'}
      - {series: 'seawall_redis_errors_total{instance="flapping"}', values: '0x4 20+20x20'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2m, exp_samples: []}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 9m
        exp_samples:
          - {labels: '{alertname="SeawallRedisDegraded", instance="down"}', value: 1}
          - {labels: '{alertname="SeawallRedisDegraded", instance="flapping"}', value: 1}

  - name: refusals surging
    interval: 30s
    input_series:
      - {series: 'seawall_refused_total{instance="attacked", reason="rate"}', values: '0+30x160 10000+6000x20'}
      - {series: 'seawall_refused_total{instance="always-noisy", reason="rate"}', values: '0+6000x181'}
      - {series: 'seawall_refused_total{instance="trickle", reason="rate"}', values: '0x160 60+60x20'}
      - {series: 'seawall_refused_total{instance="just-started", reason="rate"}', values: '_x160 0+6000x20'}
      - {series: 'seawall_refused_total{instance="upstream-down", reason="upstream_error"}', values: '0x160 6000+6000x20'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 79m, exp_samples: []}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 86m
        exp_samples:
          - {labels: '{alertname="SeawallRefusalsSurging", instance="attacked"}', value: 1}
          - {labels: '{alertname="SeawallRefusalsSurging", instance="just-started"}', value: 1}

  - name: good clients refused
    interval: 30s
    input_series:
      - {series: 'seawall_good_refused_total{instance="strict"}', values: '0x4 60+60x30'}
      - {series: 'seawall_passed_total{instance="strict", class="2xx"}', values: '0+1500x35'}
      - {series: 'seawall_good_refused_total{instance="busy"}', values: '0+60x35'}
      - {series: 'seawall_passed_total{instance="busy", class="2xx"}', values: '0+60000x35'}
      - {series: 'seawall_good_refused_total{instance="quiet"}', values: '0+1x35'}
      - {series: 'seawall_passed_total{instance="quiet", class="2xx"}', values: '0+3x35'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2m, exp_samples: []}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="SeawallGoodClientsRefused", instance="strict"}', value: 1}

  - name: upstream saturated
    interval: 30s
    input_series:
      - {series: 'seawall_upstream_overloaded{instance="saturated", upstream="default"}', values: '0x4 1 1 1 1 0 1 1 1 1 0 1x6'}
      - {series: 'seawall_upstream_overloaded{instance="burst", upstream="default"}', values: '0x12 1 0x8'}
      - {series: 'seawall_refused_total{instance="timing-out", reason="upstream_timeout"}', values: '0x4 300+300x20'}
      - {series: 'seawall_passed_total{instance="timing-out", class="2xx"}', values: '0+900x25'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2m, exp_samples: []}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="SeawallUpstreamSaturated", instance="saturated"}', value: 1}
          - {labels: '{alertname="SeawallUpstreamSaturated", instance="timing-out"}', value: 1}

  - name: table nearly full
    interval: 30s
    input_series:
      - {series: 'seawall_table_keys{instance="full"}', values: '100x4 900x20'}
      - {series: 'seawall_table_capacity_keys{instance="full"}', values: '1000x25'}
      - {series: 'seawall_table_keys{instance="roomy"}', values: '800x25'}
      - {series: 'seawall_table_capacity_keys{instance="roomy"}', values: '1000x25'}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 2m, exp_samples: []}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="SeawallTableNearlyFull", instance="full"}', value: 1}

  - name: a rule is suggested, and a certificate ends
    interval: 30s
    input_series:
      - {series: 'seawall_rule_suggested{instance="fleet"}', values: '0x10 1x40'}
      - {series: 'seawall_rule_suggested{instance="blip"}', values: '0x38 1 0x10'}
      - {series: 'seawall_certificate_expiry_timestamp_seconds{instance="ending", name="a.example"}', values: '86400x50'}
      - {series: 'seawall_certificate_expiry_timestamp_seconds{instance="fresh", name="a.example"}', values: '0x2 7776000x47'}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SeawallRuleSuggested", instance="fleet"}', value: 1}
          - {labels: '{alertname="SeawallCertificateEnding", instance="ending"}', value: 1}

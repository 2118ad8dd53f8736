# The policy under which the release wrote its table, its state folder and its Redis keys.
listen: 127.0.0.1:0
max_keys: 512
conn_rate: off
ban_time: 1h
upstream_concurrency: 1
queue_timeout: 1m
challenge_bits: 4
keys:
  account: {header: X-Account}
limits:
  sliding:    {rate: 5/day}
  fixed:      {rate: 5/day, algorithm: fixed_window}
  bucket:     {rate: 5/day, algorithm: token_bucket}
  interval:   {rate: 5/day, algorithm: token_bucket, refill: interval}
  account:    {rate: 5/day, by: account, sync: strict}
  visitor:    {rate: 5/day, by: visitor, sync: strict}
  overridden: {rate: 1/day}
  busy:       {concurrent: 1}
  paid:       {credits: 2, by: account, initial: 4}
routes:
  - {name: sliding, path: /sliding, limits: sliding}
  - {name: fixed, path: /fixed, limits: fixed}
  - {name: bucket, path: /bucket, limits: bucket}
  - {name: interval, path: /interval, limits: interval}
  - {name: account, path: /account, limits: account}
  - {name: visitor, path: /visitor, limits: visitor}
  - {name: overridden, path: /overridden, limits: overridden}
  - {name: busy, path: /busy, limits: busy}
  - {name: paid, path: /paid, limits: paid}
  - {name: login, path: /login, rate: off, failure_status: 200}
  - {name: guarded, path: /guarded, challenge: always}

# An API that is reached only through a CDN.

upstream: 127.0.0.1:3000

# Requests at the upstream at once; the rest queue fairly. If you know its number of workers, write that.
upstream_concurrency: auto

# Replace these with the ranges that your CDN publishes, or name a file of them.
trusted_proxy: [192.0.2.0/24, "2001:db8::/32"]
trusted_only: true
client_ip_header: CF-Connecting-IP

# Longer than the CDN keeps its idle connections, so that it never sends on one that is closing.
idle_timeout: 16m
rate: 50/s
max_body: 1MiB
cors_origins: [https://app.example]

keys:
  # Seawall cannot tell a real key from an invented one here, so an address gets counts for only a few.
  # With values_file it could.
  api_key: {header: X-API-Key, values_per_ip: 4}

limits:
  calls:   {rate: 600/m, by: api_key, algorithm: token_bucket, burst: 60, if_missing: refuse}
  reports: {concurrent: 2, by: api_key}

routes:
  - {name: health, path: /health, exempt: true}
  - {name: reports, path: "/v1/reports/*", limits: [calls, reports], upstream_timeout: 5m}
  - {name: api, path: "/v1/*", limits: calls}

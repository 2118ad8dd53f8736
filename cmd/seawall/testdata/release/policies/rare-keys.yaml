# Keys and values that the release's samples do not use.
version: 1
cache_size: 8MiB
challenge: auto
ipv6_prefix: 56
on_redis_error: open
allow: [198.51.100.0/24]
deny: 203.0.113.7
listeners:
  - {addr: ":8080", bans: request, proxy_protocol: on, trusted_proxy: 10.0.0.0/8, streams_per_ip: 50, reset_rate: 20/s}
  - {addr: ":8081", bans: off, redirect: https, acme_webroot: saas}
  - {addr: ":2222", bans: accept, mode: tcp, upstream: relay, cluster_conns_per_ip: 9, min_rate: off, stream_idle_timeout: 2h}
upstreams:
  default: {servers: ["127.0.0.1:3000", "unix:/run/site.sock"], health: /health, concurrency: 64, streams: 8}
  billing: {servers: "https://127.0.0.1:3001", server_name: billing.example, concurrency: auto}
  relay:   {servers: "127.0.0.1:22", send_proxy_protocol: v2}
  legacy:  {servers: "http://127.0.0.1:3002", send_proxy_protocol: v1}
jwt: {jwks_file: saas/jwks.json, algorithms: EdDSA, cookie: token}
keys:
  session: {cookie: sid, values_per_ip: 400}
  tenant:  {path_segment: 2, normalize: lowercase}
  search:  {query: q}
  visitor: {values_per_ip: 100}
limits:
  fixed:    {rate: 10/5m, algorithm: fixed_window, by: [session, path], sync: strict, on_redis_error: closed}
  leaky:    {rate: 10/s, algorithm: leaky_bucket, burst: 5, by: subnet, sync: local, dry_run: on}
  interval: {rate: 10/h, algorithm: token_bucket, refill: interval, by: tenant, if_missing: ip, reply: {text: Later.}}
  greedy:   {rate: 10/h, algorithm: token_bucket, refill: greedy, by: host, sync: async, reply: {status: 503, html: <p>Later.</p>}}
  misses:   {rate: 30/m, algorithm: sliding_window, by: search, on_redis_error: local}
  everyone: {concurrent: 100, by: all}
routes:
  - {name: rpc, path: /xmlrpc.php, deny: true}
  - {name: admin, host: "admin.*", allow_from: 10.0.0.0/8, upstream: billing, challenge: always, limits: [fixed, everyone]}
  - {name: github, path: /hooks/a, challenge: off, signature: {scheme: github, secret_file: saas/webhook.secret}}
  - name: own-hook
    path: /hooks/b
    signature: {scheme: hmac-sha256, secret_file: saas/webhook.secret, header: X-Signature, prefix: "v1=", encoding: base64}
  - {name: old, query: {v: [1, 2]}, headers: {X-Client: "old*"}, upstream: legacy, rate: 5/s, burst: 7, limits: [leaky, interval, greedy]}
  - {name: pages, path: "/blog/*", cache: {keep_query: page, bypass_cookies: "sid*", miss_limit: misses}, failure_status: 4xx}
  - {name: files, path: "/files/*", max_body: {multipart/form-data: 500MiB, default: 1MB}, risk: {size: 500B, rate: 10/s}, cache: off}

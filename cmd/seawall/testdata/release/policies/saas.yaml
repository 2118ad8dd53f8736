# A multi-tenant application: sign-in, an API, uploads, a lead form and a public assistant.
#
#   seawall check --config configs/saas.yaml
#   seawall explain --config configs/saas.yaml POST /auth/login
#
# Before it serves real traffic, put your own keys and secret in the three files under saas/.

upstream: 127.0.0.1:3000

# Requests at the upstream at once; the rest queue fairly. If you know its number of workers, write that.
upstream_concurrency: auto

# Per address. Raise these if offices or schools use the site: each shares one address.
rate: 5/s
burst: 20
max_body: 2MiB
header_timeout: 10s
min_rate_grace: 10s
upstream_timeout: 10s

jwt:
  jwks_file: saas/jwks.json
  issuer: https://login.example
  audience: api
  forward: {sub: X-Verified-User-Id, tenant: X-Tenant-Code}
  verified_header: X-Gateway-Verified

strip_headers: ["X-Internal-*"]
response_headers: {Server: "", X-Content-Type-Options: nosniff}
cors_origins: [https://app.example]

keys:
  user:    {claim: sub}
  tenant:  {claim: tenant}
  payer:   {first_of: [tenant, ip]}
  api_key: {header: X-API-Key, values_file: saas/api-keys.sha256}
  phone:   {field: contact.phone, normalize: digits, last_digits: 10}

limits:
  # Per user. A request without a valid token is counted by its address.
  sign_in:  {rate: 10/m, by: user}
  ai:       {rate: 20/m, by: user}
  search:   {rate: 30/m, by: user}
  export:   {rate: 30/m, by: user}
  write:    {rate: 60/m, by: user}
  read:     {rate: 300/m, by: user, warn_at: 80%}
  realtime: {rate: 600/m, by: user}
  other:    {rate: 600/m, by: user, anonymous_rate: 120/m}
  tenant:   {rate: 5000/m, by: tenant, if_missing: skip}

  admin_sign_in: {rate: 8/m}
  registration:  {rate: 10/5m}
  checkout:      {rate: 5/10m, by: user}
  public_api:    {rate: 300/m, by: api_key, anonymous_rate: 30/m}

  lead_by_address: {rate: 9/h}
  lead_by_phone:   {rate: 3/h, by: phone}

  # Each answer costs money, so past the limit Seawall gives a polite one itself.
  assistant_by_address:
    rate: 60/day
    reply: &enough {status: 200, json: {answer: "That is all for today. Please come back tomorrow."}}
  assistant_by_visitor: {rate: 20/day, by: visitor, reply: *enough}
  # A tenant pays for its users' answers, and an anonymous visitor's address has a balance of its own. To top one up,
  # POST {"add":1000} to /api/credits/assistant/tenant:NAME or /api/credits/assistant/ip:ADDRESS on the admin port.
  assistant:
    credits: 1
    by: payer
    initial: 1000
    refund_on: [5xx]
    reply: {status: 200, json: {answer: "The assistant is resting. Please try again later."}}

# The first match wins.
routes:
  - {name: health, path: /health, exempt: true}
  - name: payment-hook
    path: /hooks/pay
    methods: POST
    exempt: true
    signature: {scheme: stripe, secret_file: saas/webhook.secret}

  - {name: sign-in, path: /auth/login, methods: POST, limits: sign_in, max_body: 2KiB, failure_status: 401}
  - {name: admin-sign-in, path: /admin/login, methods: POST, limits: admin_sign_in, max_body: 2KiB, failure_status: 401}
  - {name: registration, path: /auth/register, methods: POST, limits: registration, max_body: 8KiB}
  - {name: checkout, path: /checkout, methods: POST, limits: checkout}

  - name: lead
    path: /lead
    methods: POST
    max_body: 16KiB
    honeypot: {field: website, reply: {json: {ok: true}}}
    limits: [lead_by_address, lead_by_phone]
  - name: assistant
    path: /assistant
    methods: POST
    max_body: 16KiB
    upstream_timeout: 2m
    limits: [assistant_by_address, assistant_by_visitor, assistant]

  - {name: public-api, path: "/v1/*", limits: public_api}

  - name: upload
    path: [/api/uploads, "/api/uploads/*"]
    methods: [POST, PUT]
    max_body: 500MiB
    body: stream
    upstream_timeout: 10m
    risk: off
    limits: [write, tenant]
  - {name: ai, path: "/api/ai/*", upstream_timeout: 2m, limits: [ai, tenant]}
  - {name: search, path: /api/search, limits: [search, tenant]}
  - {name: export, path: [/api/export, "/api/export/*"], upstream_timeout: 2m, limits: [export, tenant]}
  # 600 a minute would not fit under the 5 a second of an address.
  - {name: realtime, path: "/api/realtime/*", rate: 20/s, long_poll: true, upstream_timeout: 2m, limits: [realtime, tenant]}
  - {name: read, path: "/api/*", methods: GET, limits: [read, tenant]}
  - {name: write, path: "/api/*", limits: [write, tenant]}

  # One page load fetches more files at once than the burst above allows.
  - name: assets
    path: ["/assets/*", "/static/*", "/_next/*", "/images/*", "/fonts/*", /favicon.ico]
    methods: GET
    rate: 100/s
  - {name: other, limits: other}

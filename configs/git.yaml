# A Git host, with its web pages and smart HTTP on one port and SSH on another.

listeners:
  - addr: ":8080"
  - addr: ":2222"
    mode: tcp
    upstream: ssh
    conns_per_ip: 20
    conn_rate: 120/m
    first_byte_timeout: 10s

upstreams:
  # When the host is overloaded, requests queue fairly.
  default: {servers: ["127.0.0.1:3000"], concurrency: auto}
  ssh:     {servers: ["127.0.0.1:22"]}

limits:
  login:     {rate: 10/m}
  # git-lfs runs 8 at once, and people share addresses.
  transfers: {concurrent: 32}
  # Crawlers love these pages, and each one runs git.
  costly:    {rate: 60/m}

routes:
  - name: transfer
    path: ["*/git-upload-pack", "*/git-receive-pack", "*/info/lfs/objects/*"]
    max_body: 5GiB
    body: stream
    upstream_timeout: 10m
    risk: off
    limits: transfers
  # Attachments, releases, files added in the browser, packages, container images and CI artifacts.
  - name: upload
    path: ["*/attachments", "*/uploads", "*/upload-file*", "/api/v1/repos/*/assets", "/api/v1/repos/*/contents/*",
           "/api/packages/*", "/api/v4/*/packages/*", "/v2/*", "/api/actions_pipeline/*", "/twirp/*"]
    methods: [POST, PUT, PATCH]
    max_body: 5GiB
    body: stream
    upstream_timeout: 10m
    risk: off
    limits: transfers
  - {name: login, path: [/user/login, /users/sign_in], methods: POST, limits: login, max_body: 16KiB}
  # A page's images, and the statuses that CI polls, have a commit in their path too.
  - {name: cheap, path: ["/*/*/raw/*", "/*/*/media/*", "/api/*/commits/*/status*"]}
  - name: costly
    path: ["*/archive/*", "*/blame/*", "*/compare/*", "/*/*/commit/*", "/*/*/commits/*", "/*/*/pulls/*/files/*",
           "/*/*/graph", "/*/*/activity/*", "/*/*/search", "/explore/code"]
    limits: costly

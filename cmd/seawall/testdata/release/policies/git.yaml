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
  - {name: login, path: [/user/login, /users/sign_in], methods: POST, limits: login, max_body: 16KiB}
  - {name: costly, path: ["*/archive/*", "*/blame/*", "*/compare/*"], limits: costly}

# Gitea or Forgejo, with its web pages and smart HTTP on one port and SSH on another.
# "seawall preset gitea" prints the routes and limits that it gets.
preset: gitea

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


# Seawall's policy. After a change: systemctl reload seawall
# Every key is described under /usr/share/doc/seawall/docs, and ../configs beside it has fuller samples.

# For HTTPS with a certificate from Let's Encrypt, write "domain: your.name" in place of this line.
listen: ":80"

# The site to protect. Bind it to loopback or a private network, or attackers go round Seawall.
upstream: 127.0.0.1:3000

# Requests at the upstream at once; the rest queue fairly. If you know its number of workers, write that.
upstream_concurrency: auto

# Requests per address. The default also lets a heavy page load at once; with a rate of your own, set the burst.
#rate: 100/s
#burst: 3000

# The largest request body.
max_body: 10MiB

# Log what the limits would refuse, and let it pass.
#dry_run: on

# Behind a CDN or balancer, name it. Otherwise all visitors share the limits of its address.
#trusted_proxy: [10.0.0.0/8]

# A price for one route.
#limits:
#  login: {rate: 10/m}
#routes:
#  - {name: login, path: /login, methods: POST, limits: login, max_body: 16KiB}

# A WordPress site.

upstream: 127.0.0.1:3000
max_body: 8MiB

# Requests at the upstream at once; the rest queue fairly. If you know PHP-FPM's pm.max_children, write that.
upstream_concurrency: auto

limits:
  login:    {rate: 10/5m}
  comments: {rate: 5/m}
  search:   {rate: 30/m}

routes:
  # Jetpack and the mobile apps need XML-RPC. If you use them, write "limits: login" in place of the deny.
  - {name: xmlrpc, path: "*/xmlrpc.php*", deny: true}
  - {name: secrets, path: ["*/.env", "*/.git/*", "*/wp-config.php*"], deny: true}
  # PHP also runs these scripts for /wp-login.php/anything, hence the last star.
  - {name: login, path: "*/wp-login.php*", methods: POST, limits: login, max_body: 16KiB}
  - {name: comments, path: "*/wp-comments-post.php*", methods: POST, limits: comments, max_body: 256KiB}
  - name: admin
    path: ["/wp-admin", "/wp-admin/*", "/wp-json/wp/v2/media*"]
    max_body: 128MiB
    upstream_timeout: 5m
    risk: off
  - {name: search, query: {s: "*"}, limits: search}

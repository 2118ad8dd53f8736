# A WordPress site. "seawall preset wordpress" prints the routes and limits that it gets.
preset: wordpress
upstream: 127.0.0.1:3000
max_body: 8MiB
# Requests at the upstream at once; the rest queue fairly. If you know PHP-FPM's pm.max_children, write that.
upstream_concurrency: auto
# A limit of your own replaces the preset's of that name, and your routes come before its.
#limits:
#  comments: {rate: 10/m}
#routes:
#  - {name: xmlrpc, path: "*/xmlrpc.php*", limits: login}

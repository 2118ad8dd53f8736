# A WordPress site.

upstream: 127.0.0.1:3000
max_body: 8MiB

# Requests at the upstream at once; the rest queue fairly. If you know PHP-FPM's pm.max_children, write that.
upstream_concurrency: auto

limits:
  login:    {rate: 10/5m}
  comments: {rate: 5/m}
  search:   {rate: 30/m}
  # The editor searches for links and tags while one types.
  typing:   {rate: 240/m}
  ajax:     {rate: 300/m}

routes:
  # Jetpack and the mobile apps need XML-RPC. If you use them, write "limits: login" in place of the deny.
  - {name: xmlrpc, path: "*/xmlrpc.php*", deny: true}
  - {name: secrets, path: ["*/.env", "*/.git/*", "*/wp-config.php*"], deny: true}
  # PHP also runs these scripts for /wp-login.php/anything, hence the last star.
  - {name: login, path: "*/wp-login.php*", methods: POST, limits: login, max_body: 16KiB}
  - {name: comments, path: "*/wp-comments-post.php*", methods: POST, limits: comments, max_body: 256KiB}
  # Plugins upload through these two scripts, but visitors call them too. Only WordPress can tell if the cookie is good.
  - name: admin-ajax
    path: &ajax ["*/wp-admin/admin-ajax.php*", "*/wp-admin/admin-post.php*"]
    headers: {Cookie: "*wordpress_logged_in_*"}
    limits: ajax
    <<: &uploads {max_body: 128MiB, upstream_timeout: 5m, risk: off}
  - {name: ajax, path: *ajax, limits: ajax}
  - {name: admin, path: "/wp-admin/*", <<: *uploads}
  - {name: search, query: {s: "*"}, limits: search}
  - {name: search-page, path: ["/search/*", "/index.php/search/*"], limits: search}
  - {name: editor-search, query: {search: "*"}, headers: {X-WP-Nonce: "*"}, limits: typing}
  - {name: api-search, query: {search: "*"}, limits: search}
  # Without pretty permalinks, the API's path is in the query.
  - {name: media, path: "*/wp-json/wp/v2/media*", <<: *uploads}
  - {name: media-by-query, query: {rest_route: "/wp/v2/media*"}, <<: *uploads}

# WordPress.
shield: on
members:
  cookies: ["wordpress_logged_in_*"]
  # The pages under /wp-admin want a second cookie; this one does not.
  check: /wp-admin/admin-ajax.php?action=rest-nonce
limits:
  login:    {rate: 10/5m}
  comments: {rate: 5/m}
  search:   {rate: 30/m}
  # The editor searches for links and tags while one types.
  typing:   {rate: 240/m}
  ajax:     {rate: 300/m}

routes:
  # Jetpack and the mobile apps need XML-RPC. If you use them, add a route of your own for it, with "limits: login".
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
  # Payment services and WordPress's own cron call these, and cannot meet a challenge.
  - {name: cron, path: "*/wp-cron.php*", challenge: off, upstream_timeout: 5m}
  - {name: webhook, query: {wc-api: "*"}, methods: POST, challenge: off}

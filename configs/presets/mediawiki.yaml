# MediaWiki. If index.php is not at the root, say so in your own policy: members: {check: /w/index.php?title=A&action=watch}
shield: on
members:
  cookies: ["*_session", "*Session"]
  # MediaWiki believes a session only beside its user's number.
  with: ["*UserID"]
  # This only shows a form, and sends strangers to sign in. Unlike a special page, it is the same in every language.
  check: /index.php?title=A&action=watch
limits:
  # Each of these is parsed or searched anew.
  costly: {rate: 120/m}
  login: {rate: 20/m}
routes:
  - {name: secrets, path: ["*/LocalSettings.php*", "*/.git/*"], deny: true}
  # Behind index.php, the name of a script is only a title.
  - {name: styles, path: "*/load.php", not: &title {path: "*/index.php/*"}}
  # Tools and the visual editor cannot meet a challenge. They upload here too.
  - {name: api, path: ["*/api.php*", "*/rest.php*"], not: *title, challenge: off, <<: &uploads {max_body: {multipart/form-data: 128MiB}, upstream_timeout: 5m, risk: off}}
  - {name: login, path: "*:UserLogin", methods: POST, limits: login, max_body: 16KiB}
  - {name: login-by-query, query: {title: "*:UserLogin"}, methods: POST, limits: login, max_body: 16KiB}
  - {name: diff, query: {diff: "*"}, limits: costly}
  - {name: revision, query: {oldid: "*"}, limits: costly}
  - {name: history, query: {action: [history, info]}, limits: costly}
  - {name: search, query: {search: "*"}, limits: costly}
  - {name: lists, path: &lists ["*:RecentChanges*", "*:WhatLinksHere*", "*:Contributions*", "*:Log", "*:Log/*", "*:Export*"], limits: costly}
  - {name: lists-by-query, query: {title: *lists}, limits: costly}
  # The page for uploads has another name in each language.
  - {name: form, methods: POST, <<: *uploads}

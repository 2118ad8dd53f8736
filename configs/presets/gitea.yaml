# Gitea and Forgejo.
shield: on
members:
  # Newer releases call the cookie session.
  cookies: [i_like_gitea, session]
  check: /user/settings
limits:
  login: {rate: 20/m}
  # git-lfs runs 8 at once, and people share addresses.
  transfers: {concurrent: 32}
  # Crawlers love these pages, and each one runs git.
  costly: {rate: 120/m}
routes:
  - name: transfer
    path: ["*/git-upload-pack", "*/git-receive-pack", "*/info/lfs/objects/*"]
    <<: &large {max_body: 5GiB, body: stream, upstream_timeout: 10m, risk: off, limits: transfers}
  # Attachments, releases, files added in the browser, packages, container images and CI artifacts.
  - name: upload
    path: ["*/attachments", "*/upload-file*", "/api/v1/repos/*/assets", "/api/v1/repos/*/contents/*", "/api/packages/*", "/v2/*",
           "/api/actions_pipeline/*", "/twirp/*"]
    methods: [POST, PUT, PATCH]
    <<: *large
  - {name: login, path: [/user/login, /user/two_factor, /user/forgot_password], methods: POST, limits: login, max_body: 16KiB}
  # These answer only once the work is done.
  - {name: migrate, path: [/repo/migrate, /api/v1/repos/migrate], methods: POST, upstream_timeout: 10m}
  # Notifications, and CI runners that wait for work.
  - {name: events, path: [/user/events, "/api/actions/*/FetchTask"], long_poll: true, challenge: off}
  # A page's images, and the statuses that CI polls, have a commit in their path too.
  - {name: cheap, path: ["/*/*/raw/*", "/*/*/media/*", "/api/*/commits/*/status*"]}
  # Webhooks of other hosts call the API, as do tools; neither can meet a challenge.
  - {name: api-archive, path: "/api/v1/repos/*/archive/*", challenge: off, limits: costly}
  - {name: api, path: "/api/*", challenge: off}
  - name: costly
    path: ["*/archive/*", "*/blame/*", "*/compare/*", "/*/*/commit/*", "/*/*/commits/*", "/*/*/pulls/*/files/*",
           "/*/*/graph", "/*/*/activity/*", "/*/*/search", "/explore/code"]
    limits: costly

# cgit, with git-http-backend beside it or without. It has no accounts, so it has no members.
shield: on
limits:
  transfers: {concurrent: 32}
  # Each of these walks or packs a history.
  costly: {rate: 120/m}
routes:
  - name: transfer
    path: ["*/git-upload-pack", "*/git-receive-pack"]
    max_body: 5GiB
    body: stream
    upstream_timeout: 10m
    risk: off
    limits: transfers
  # A clone by the dumb protocol asks for each object by itself.
  - {name: objects, path: ["*/objects/*", "*/info/refs", "*/HEAD"], rate: 1000/s, burst: 20000, challenge: off}
  - {name: files, path: ["*/tree/*", "*/plain/*"]}
  - {name: snapshot, path: "*/snapshot/*", upstream_timeout: 10m, limits: costly}
  - {name: costly, path: ["*/blame/*", "*/commit/*", "*/diff/*", "*/rawdiff/*", "*/patch/*", "*/log/*", "*/stats/*"], limits: costly}

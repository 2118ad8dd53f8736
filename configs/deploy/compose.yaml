# Seawall before Gitea: DOMAIN=git.example.com docker compose up -d
services:
  seawall:
    image: seawall
    build: {context: ../.., dockerfile: configs/package/Containerfile}
    command: [--domain, "${DOMAIN}", --upstream, "gitea:3000", --preset, gitea, --compress]
    ports: ["80:80", "443:443"]
    volumes: ["state:/var/lib/seawall"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    sysctls: {net.ipv4.ip_unprivileged_port_start: 0}
    shm_size: 128m
    ulimits: {nofile: 131072}
    # Above --drain-timeout.
    stop_grace_period: 40s
    restart: unless-stopped
  gitea:
    image: gitea/gitea:1
    environment: {GITEA__server__ROOT_URL: "https://${DOMAIN}/"}
    volumes: ["gitea:/data"]
    restart: unless-stopped
volumes:
  state:
  gitea:

# Three sites with certificates, and a redirect.
acme_email: admin@example.com
compress: on
sites:
  - hosts: [git.example.com]
    upstream: 127.0.0.1:3000
    preset: gitea
    tls: acme
  - hosts: [example.com]
    upstream: 127.0.0.1:8000
    preset: wordpress
    tls: acme
  - hosts: [www.example.com]
    redirect: {to: "https://example.com{uri}", status: 308}
    tls: acme
  - hosts: [stats.example.com]
    upstream: 127.0.0.1:9090
    basic_auth: users.htpasswd
    tls: acme

# Flags for the benchmark, as in: make bench ARGS='-only speed -rows get'
ARGS ?=
# What make package builds for.
ARCHS ?= amd64 arm64
# The proxies that the benchmark measures beside Seawall. Its tests start them too.
PEERS = nginx haproxy /usr/lib/nginx/modules/ngx_stream_module.so:libnginx-mod-stream
# Where Gitea and Caddy are installed from conda-forge. Root runs Gitea as nobody, so all must be able to read this.
GITEA ?= $(CURDIR)/bin/gitea
# Where conda-forge's nginx goes. Unlike Debian's, it has the post-quantum key exchange.
NEW_NGINX ?= $(CURDIR)/bin/nginx

.PHONY: build test test-tools typecheck check-api fuzz simulate bench soak package image test-apps conda-tools

build:
	CGO_ENABLED=0 go build -trimpath -o bin/seawall ./cmd/seawall

# Everything is compiled twice, with the race detector and without cgo. Leaving out debugging
# information, and the optimiser for the largest dependency, saves a third of that time.
test: export GOFLAGS += -gcflags=all=-dwarf=false '-gcflags=github.com/redis/...=-dwarf=false -N -l'
test:
	$(MAKE) -j2 test-tools typecheck
	$(MAKE) check-api
	.ci/build-release
	CGO_ENABLED=0 bin/golangci-lint run ./...
	npx --yes oxlint@1.99.0 --deny-warnings l7/admin/dashboard
	go test -race -vet=off -p 3 $$(go list ./... | grep -vx seawall/bench/drill)
	CGO_ENABLED=0 go test -vet=off ./l7/internal/gate ./l7/internal/sinking # their long simulations are left out under the race detector
	go test -race -vet=off ./bench/drill # alone, since its visitors keep to a schedule

test-tools:
	.ci/install-packages redis-server redis-sentinel chromium curl git gcc npm pebble htpasswd:apache2-utils buildah $(PEERS)
	.ci/install-linter
	.ci/install-promtool

typecheck:
	CGO_ENABLED=0 go build ./...
	CGO_ENABLED=0 go vet ./...

check-api:
	.ci/check-api

fuzz:
	.ci/fuzz

simulate:
	go test -v -timeout 1h -run UnderFleets ./l7/internal/gate -seeds 50

conda-tools:
	PATH=$$PATH:$(GITEA)/bin; command -v gitea && command -v caddy || micromamba create -y -q -p $(GITEA) --override-channels -c conda-forge gitea caddy

bench: build conda-tools
	.ci/install-packages $(PEERS) redis-server wrk hey slowhttptest h2load:nghttp2-client taskset:util-linux git chromium
	test -x $(NEW_NGINX)/sbin/nginx || micromamba create -y -q -p $(NEW_NGINX) --override-channels -c conda-forge nginx
	PATH=$$PATH:$(GITEA)/bin go run ./bench -new-nginx $(NEW_NGINX)/sbin/nginx $(ARGS)

soak: build
	.ci/install-packages redis-server taskset:util-linux
	go run ./bench -only shield-soak,soak -proxies seawall $(ARGS)

package:
	configs/package/build $(ARCHS)

image:
	.ci/install-packages buildah /etc/ssl/certs/ca-certificates.crt:ca-certificates
	configs/package/build-image bin/seawall-image.tar

test-apps: conda-tools
	.ci/install-packages git php:php-cli mariadbd:mariadb-server /usr/lib/cgit/cgit.cgi:cgit /usr/share/wordpress:wordpress \
		/usr/share/wordpress/wp-content/themes/twentytwentythree:wordpress-theme-twentytwentythree \
		/usr/share/mediawiki:mediawiki /usr/share/doc/php-sqlite3:php-sqlite3 /usr/share/doc/php-mysql:php-mysql
	PATH=$$PATH:/usr/sbin:$(GITEA)/bin TEST_APPS=1 go test -count 1 -run 'TestADayWith|TestSnippets' ./cmd/seawall

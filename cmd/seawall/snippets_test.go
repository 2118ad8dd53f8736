package main

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"seawall/netedge/kernelban/netnstest"
)

var snippet = regexp.MustCompile("(?s)```(\\w+)\n(.*?)```")

// TestSnippets runs the commands and policies on the pages for each way in, as they stand. The container's commands
// need an engine; TestTheImageRunsAWholeSite does what they do.
func TestSnippets(t *testing.T) {
	if !netnstest.Enter(t) {
		return
	}
	a, pages := startAuthority(t, longLife), must(filepath.Abs(repository+"/docs/tasks"))
	for _, port := range []string{"3000", "8000", "9090"} {
		serveAt(t, "127.0.0.1:"+port, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "for ", r.Header.Get("X-Real-IP")) })
	}
	t.Chdir(t.TempDir())
	writeFile(t, "users.htpasswd", succeed(t, nil, "htpasswd", "-nbB", "ann", "secret"))
	writeFile(t, "cdn-ranges.txt", "127.0.0.0/8")
	ran := 0
	for _, page := range []string{"alone.md", "sidecar.md", "behind-a-proxy.md"} {
		var p *process
		for _, match := range snippet.FindAllStringSubmatch(string(must(os.ReadFile(filepath.Join(pages, page)))), -1) {
			ran++
			switch language, text := match[1], match[2]; language {
			case "sh", "yaml":
				if p != nil {
					p.kill()
				}
				p = runSnippet(t, a, language, text)
			case "nginx":
				passesThrough(t, "nginx", "-e", "stderr", "-p", ".", "-c",
					writeFile(t, "nginx.conf", "daemon off; master_process off; pid nginx.pid; events {} http { access_log off; "+tempPaths+text+"}"))
			case "caddyfile":
				if hasApps() {
					passesThrough(t, "env", "XDG_DATA_HOME=.", "XDG_CONFIG_HOME=.", "caddy", "run", "--adapter", "caddyfile", "--config", writeFile(t, "Caddyfile", text))
				}
			default:
				t.Errorf("%s: nothing runs a snippet in %s", page, language)
			}
		}
		p.kill()
	}
	if ran < 8 {
		t.Errorf("found only %d snippets", ran)
	}
}

func serveAt(t *testing.T, addr string, handler http.HandlerFunc) {
	server := &httptest.Server{Listener: must(net.Listen("tcp", addr)), Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
}

const tempPaths = "client_body_temp_path a; proxy_temp_path b; fastcgi_temp_path c; uwsgi_temp_path d; scgi_temp_path e; "

// runSnippet waits for every certificate, and for a reply on the first port.
func runSnippet(t *testing.T, a *authority, language, text string) *process {
	t.Helper()
	args := strings.Fields(text)[1:]
	if language == "yaml" {
		args = []string{"--config", writeFile(t, "policy.yaml", text), "--upstream", "127.0.0.1:3000"}
	}
	p := a.run(t, args...)
	switch names := strings.Count(text, "--domain") + strings.Count(text, "tls: acme"); {
	case names > 0:
		for _, event := range p.awaitMatches(`msg="certificate in use" name=(\S+)`, names) {
			if r := a.get(securePort, "https://"+event[1]); !slices.Contains([]int{200, 308, 401}, r.status) {
				t.Errorf("%s: got %d %s", event[1], r.status, r.body)
			}
		}
	default:
		alice.get("127.0.0.1:8080").want(t, 200, "for ")
	}
	return p
}

// passesThrough checks that a proxy on port 80 brings the visitor's own address to the application.
func passesThrough(t *testing.T, program string, args ...string) {
	t.Helper()
	front := spawn(t, program, args...)
	eventually(t, program, func() bool { return isOpen("127.0.0.1:80") })
	bob.get("127.0.0.1:80", "Host", "git.example.com", "X-Forwarded-For", "203.0.113.7").want(t, 200, "for "+string(bob))
	front.signal(syscall.SIGTERM)
	<-front.exited
}

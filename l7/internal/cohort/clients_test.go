package cohort

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"seawall/l7/browsertest"
)

const patience = 30 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// site takes a browser through a refresh, assets, a reload, calls from a script and a form.
var site = map[string]string{
	"/": `<meta http-equiv=refresh content="0;url=/page">`,
	"/page": `<link rel=stylesheet href=/style><script src=/script></script><img src=/image><form method=post action=/form></form><script>
		onload = async () => {
			if (!sessionStorage.reloaded) { sessionStorage.reloaded = 1; return location.reload() }
			await fetch("/call", {method: "POST", body: "1", headers: {Accept: "a/b", "X-Requested-With": "a", "X-Csrf-Token": "b"}})
			document.forms[0].submit()
		}</script>`,
}

// record serves the site, and passes on each request as it came.
func record(t *testing.T) (port int, heads <-chan string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	seen := make(chan string, 100)
	answer := func(conn net.Conn) {
		defer conn.Close()
		var raw bytes.Buffer
		request, err := http.ReadRequest(bufio.NewReader(io.TeeReader(conn, &raw)))
		if err != nil {
			return
		}
		_, _ = io.Copy(io.Discard, request.Body)
		seen <- raw.String()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nETag: \"1\"\r\nSet-Cookie: a=1\r\nConnection: close\r\n\r\n", site[request.URL.Path])
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go answer(conn)
		}
	}()
	return listener.Addr().(*net.TCPAddr).Port, seen
}

func next(t *testing.T, heads <-chan string) string {
	select {
	case head := <-heads:
		return head
	case <-time.After(patience):
		t.Fatal("no request came")
		return ""
	}
}

func TestChromiumIsOneCohort(t *testing.T) {
	port, heads := record(t)
	browser := browsertest.Start(t)
	browser.Call("Page.navigate", map[string]any{"url": fmt.Sprintf("http://app.example:%d/", port)})
	first := next(t, heads)
	for done := false; !done; {
		head := next(t, heads)
		r := parse(t, head)
		if Of(r, nil, false) != Of(parse(t, first), nil, false) {
			t.Errorf("two cohorts:\n%s%s", first, head)
		}
		done = string(r.Target) == "/form"
	}
}

// Over TLS, Chromium adds the Sec- fields, and moves some of them about.
func TestChromiumOverHTTP2IsOneCohort(t *testing.T) {
	const end = " sec-fetch-site sec-fetch-mode sec-fetch-dest referer accept-encoding accept-language priority cookie"
	for what, names := range map[string]string{
		"a form":   "Host cache-control sec-ch-ua sec-ch-ua-mobile sec-ch-ua-platform upgrade-insecure-requests content-type user-agent origin accept",
		"an asset": "Host sec-ch-ua-platform user-agent sec-ch-ua sec-ch-ua-mobile accept if-none-match",
		"a call":   "Host sec-ch-ua-platform x-csrf-token sec-ch-ua sec-ch-ua-mobile x-requested-with user-agent accept content-type origin",
		"a fetch":  "Host sec-ch-ua-platform user-agent accept sec-ch-ua sec-ch-ua-mobile",
	} {
		if Of(parse(t, head(names+end, agent)), nil, false) != Of(parse(t, head(page, agent)), nil, false) {
			t.Errorf("%s is not of the first visit's cohort", what)
		}
	}
}

func dialOnceOpen(t *testing.T, path string) net.Conn {
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		conn, err := net.Dial("unix", path)
		if err == nil || time.Since(start) > patience {
			must(t, err)
			return conn
		}
	}
}

func TestACohortSurvivesNginx(t *testing.T) {
	port, heads := record(t)
	dir := t.TempDir()
	front := filepath.Join(dir, "front")
	must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, `daemon off; master_process off; pid pid; events {}
		http {
			access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
			server { listen unix:%s; location / {
				proxy_pass http://127.0.0.1:%d;
				proxy_set_header Accept-Language $http_accept_language;
				proxy_set_header Accept-Encoding "";
				proxy_set_header X-Forwarded-For $remote_addr;
				proxy_set_header Edge-Trace $request_id;
			} }
		}`, front, port), 0o600))
	program, err := exec.LookPath("nginx")
	if err != nil {
		program = "/usr/sbin/nginx"
	}
	nginx := exec.Command(program, "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	nginx.Stderr = t.Output()
	must(t, nginx.Start())
	defer func() { _, _ = nginx.Process.Kill(), nginx.Wait() }()

	cohorts := map[uint64]bool{}
	sent := []string{head(page, agent), head(page, "another"), head("Host User-Agent Accept", agent)}
	for _, direct := range sent {
		conn := dialOnceOpen(t, front)
		defer conn.Close()
		_, err = io.WriteString(conn, direct)
		must(t, err)
		proxied := next(t, heads)
		cohort := Of(parse(t, proxied), []byte(ja4), true)
		if cohort != Of(parse(t, direct), nil, true) {
			t.Errorf("two cohorts:\n%s%s", direct, proxied)
		}
		cohorts[cohort] = true
	}
	if len(cohorts) != len(sent) {
		t.Errorf("%d clients have %d cohorts", len(sent), len(cohorts))
	}
}

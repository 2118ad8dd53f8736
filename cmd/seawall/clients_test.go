package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// client runs a real program to its end, in a home folder of its own, and returns its standard output.
func client(t *testing.T, input, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	cmd := command(ctx, program, args...)
	home := must(os.MkdirTemp("", "seawall-home-"))
	defer os.RemoveAll(home) // not t.TempDir, which fails if a browser's child is still writing
	cmd.Dir, cmd.Env = home, append(cmd.Env, "HOME="+home, "XDG_CONFIG_HOME="+home, "GIT_CONFIG_NOSYSTEM=1")
	var complaints bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaints
	out, err := cmd.Output()
	if err != nil && (cmd.ProcessState == nil || !cmd.ProcessState.Success()) {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, &complaints)
	}
	return string(out)
}

// noise is bytes that do not compress.
func noise(size int) string {
	data := make([]byte, size)
	must(rand.NewChaCha8([32]byte{}).Read(data))
	return string(data)
}

func TestCurl(t *testing.T) {
	t.Parallel()
	large := noise(3 << 20)
	p := start(t, site(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.URL.Path == "/large" {
			fmt.Fprint(w, large)
			return
		}
		fmt.Fprintf(w, "%s %s %x", r.Method, r.RequestURI, sha256.Sum256(body))
	}))
	url := "http://" + p.addr
	answer := func(line, body string) string { return fmt.Sprintf("%s %x", line, sha256.Sum256([]byte(body))) }
	for _, c := range []struct {
		input string
		args  []string
		want  string
	}{
		{"", []string{url + "/@team%2Fpkg?p=a;b=c"}, answer("GET /@team%2Fpkg?p=a;b=c", "")},
		{"", []string{"--http1.0", url + "/large"}, large},
		{"", []string{"--http2", url + "/large"}, large},
		{"", []string{"--head", "-o", os.DevNull, "-w", "%{http_code}", url + "/large"}, "200"},
		{"", []string{"-w", " %{num_connects} ", url + "/a", url + "/b"}, answer("GET /a", "") + " 1 " + answer("GET /b", "") + " 0 "},
		{large, []string{"--data-binary", "@-", url + "/expect"}, answer("POST /expect", large)},
		{large, []string{"--upload-file", "-", url + "/chunked"}, answer("PUT /chunked", large)},
	} {
		if got := client(t, c.input, "curl", append([]string{"-sS", "--fail"}, c.args...)...); got != c.want {
			t.Errorf("curl %v: got %d bytes, %.100q; want %.100q", c.args, len(got), got, c.want)
		}
	}
	wantParts(t, p.stop(), " refused=0")
}

func TestBrowserLoadsAPageAtTheDefaults(t *testing.T) {
	t.Parallel()
	const each = 100 // of scripts, style sheets and images
	p := start(t, site(t, func(w http.ResponseWriter, r *http.Request) {
		switch filepath.Ext(r.URL.Path) {
		case ".js":
			w.Header().Set("Content-Type", "text/javascript")
			fmt.Fprint(w, "// a script")
		case ".css":
			w.Header().Set("Content-Type", "text/css")
			fmt.Fprint(w, "p {}")
		case ".svg":
			w.Header().Set("Content-Type", "image/svg+xml")
			fmt.Fprint(w, `<svg xmlns="http://www.w3.org/2000/svg" width="1" height="1"/>`)
		case ".html":
			fmt.Fprint(w, `<!doctype html><script>var n = 0; onload = () => { document.title = "loaded " + n }</script>`)
			for i := range each {
				fmt.Fprintf(w, `<script src="/%d.js" onload="n++"></script><link rel=stylesheet href="/%[1]d.css" onload="n++">`+
					`<img src="/%[1]d.svg" onload="n++"><img src="/%[1]d.missing">`, i)
			}
		default:
			http.NotFound(w, r)
		}
	}))
	wantParts(t, browse(t, "http://"+p.addr+"/index.html"), fmt.Sprintf("<title>loaded %d</title>", 3*each))
	wantParts(t, p.stop(), " refused=0")
}

// browse loads a page in a real browser, and returns its DOM.
func browse(t *testing.T, url string, flags ...string) string {
	t.Helper()
	browser := "chromium"
	for _, name := range []string{"google-chrome", "chromium-browser", "chromium"} {
		if _, err := exec.LookPath(name); err == nil {
			browser = name
		}
	}
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--user-data-dir=profile", "--dump-dom", url,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	return client(t, "", browser, append(args, flags...)...)
}

func git(t *testing.T, dir string, args ...string) {
	t.Helper()
	client(t, "", "git", append([]string{"-C", dir, "-c", "user.name=Test", "-c", "user.email=test@app.example"}, args...)...)
}

// gitHost serves an empty repository at /project.git.
func gitHost(t *testing.T) string {
	root := t.TempDir()
	git(t, root, "init", "--bare", "--initial-branch=main", "project.git")
	backend := &cgi.Handler{
		Path: must(exec.LookPath("git")), Args: []string{"http-backend"},
		Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"},
	}
	return site(t, func(w http.ResponseWriter, r *http.Request) {
		// Go's CGI host takes no chunked bodies.
		body, _ := io.ReadAll(r.Body)
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend.ServeHTTP(w, r)
	})
}

// pushAndClone sends a commit with a file of the given size through the address, and fetches it back.
func pushAndClone(t *testing.T, addr string, size int) {
	t.Helper()
	url, work, clone := "http://"+addr+"/project.git", t.TempDir(), t.TempDir()
	content := noise(size)
	git(t, work, "init", "--initial-branch=main")
	writeFile(t, filepath.Join(work, "data"), content)
	git(t, work, "add", "data")
	git(t, work, "commit", "-m", "Add data")
	git(t, work, "push", url, "main")
	git(t, clone, "clone", url, ".")
	if string(must(os.ReadFile(filepath.Join(clone, "data")))) != content {
		t.Error("the clone differs from what was pushed")
	}
}

func TestGitPushAndClone(t *testing.T) {
	t.Parallel()
	for _, body := range []string{"buffer", "stream"} {
		t.Run(body, func(t *testing.T) {
			p := start(t, gitHost(t), "--body", body)
			pushAndClone(t, p.addr, 3<<20) // git sends a pack of over 1 MiB in chunks
			wantParts(t, p.stop(), " refused=0")
		})
	}
}

func TestRedisCLIThroughTheRelay(t *testing.T) {
	t.Parallel()
	p := start(t, startRedis(t).addr, "--mode", "tcp")
	host, port, _ := net.SplitHostPort(p.addr)
	cli := func(input string, args ...string) string {
		return client(t, input, "redis-cli", append([]string{"-h", host, "-p", port, "--raw"}, args...)...)
	}
	large := noise(2 << 20)
	wantParts(t, cli("", "ping"), "PONG")
	wantParts(t, cli(large, "-x", "set", "large"), "OK")
	if got := cli("", "get", "large"); got != large+"\n" {
		t.Errorf("got back %d bytes that differ from the %d stored", len(got), len(large))
	}
	wantParts(t, cli(strings.Repeat("INCR n\r\n", 10000), "--pipe"), "errors: 0, replies: 10000")
	wantParts(t, p.stop(), " refused=0")
}

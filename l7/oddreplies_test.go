package l7_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const (
	okLine   = "HTTP/1.1 200 OK\r\n"
	okLength = "Content-Length: 2\r\n\r\nok"
	okChunks = "Transfer-Encoding: chunked\r\n\r\n"
)

// oddReply is meant to have the body "ok". The upstream closes after it.
type oddReply struct {
	sent string
	// head is what an HTTP/1.0 client gets, without Date and Connection.
	head string
	// cause is what is logged in place of that. twoWays says that readers may differ on where or what the body is.
	cause   string
	twoWays bool
}

var oddReplies = func() map[string]oddReply {
	const plain = okLine + "Content-Length: 2\r\n"
	withField := func(sent, want string) oddReply {
		return oddReply{sent: okLine + sent + okLength, head: okLine + want + "Content-Length: 2\r\n"}
	}
	withStatus := func(sent, want string) oddReply {
		return oddReply{sent: sent + "\r\n" + okLength, head: want + "\r\nContent-Length: 2\r\n"}
	}
	return map[string]oddReply{
		"nothing odd":                  {sent: okLine + okLength, head: plain},
		"bare line feeds":              {sent: "HTTP/1.1 200 OK\nContent-Length: 2\n\nok", head: plain},
		"a bare line feed at the end":  {sent: plain + "\nok", head: plain},
		"doubled carriage returns":     {sent: "HTTP/1.1 200 OK\r\r\nContent-Length: 2\r\r\n\r\r\nok", head: plain},
		"only a status line":           {sent: "HTTP/1.0 200 OK\n\nok", head: okLine},
		"an odd 100 first":             {sent: "HTTP/1.1 100 Continue\n\n" + okLine + okLength, head: plain},
		"a blank line first":           withStatus("\r\nHTTP/1.1 200 OK", "HTTP/1.1 200 OK"),
		"status 600":                   withStatus("HTTP/1.1 600 Odd", "HTTP/1.1 600 Odd"),
		"status 999":                   withStatus("HTTP/1.1 999 Denied", "HTTP/1.1 999 Denied"),
		"spaces before the status":     withStatus("HTTP/1.1   200 OK", "HTTP/1.1 200 OK"),
		"a substatus":                  withStatus("HTTP/1.1 403.1 Forbidden", "HTTP/1.1 403 .1 Forbidden"),
		"no space before the phrase":   withStatus("HTTP/1.1 200OK", "HTTP/1.1 200 OK"),
		"a control in the phrase":      withStatus("HTTP/1.1 200 O\x01K", "HTTP/1.1 200 O K"),
		"version 1.2":                  withStatus("HTTP/1.2 200 OK", "HTTP/1.1 200 OK"),
		"version 2.0":                  withStatus("HTTP/2.0 200 OK", "HTTP/1.1 200 OK"),
		"version 2":                    withStatus("HTTP/2 200 OK", "HTTP/1.1 200 OK"),
		"a second status line":         withField(okLine, ""),
		"a folded line":                withField("A: 1\r\n\t 2\r\n", "A: 1 2\r\n"),
		"an indented first line":       withField(" A: 1\r\n", ""),
		"a space before the colon":     withField("A : 1\r\n", "A: 1\r\n"),
		"controls in a value":          withField("A: 1\x012\x003\x7f4\r\n", "A: 1 2 3 4\r\n"),
		"Latin-1 in a value":           withField("A: caf\xe9\r\n", "A: caf\xe9\r\n"),
		"names that are no tokens":     withField("A/b: 1\r\nC\xe9: 2\r\n", ""),
		"a name with a space":          withField("A b: 1\r\n folded\r\n", ""),
		"no name":                      withField(": 1\r\n", ""),
		"no colon":                     withField("Word\r\n", ""),
		"two hosts":                    withField("Host: a\r\nHost: b\r\n", "Host: a\r\n"),
		"two types":                    withField("Content-Type: a/b\r\nContent-Type: c/d\r\n", "Content-Type: a/b\r\nContent-Type: c/d\r\n"),
		"a forbidden trailer named":    withField("Trailer: Content-Length\r\n", ""),
		"a length twice":               withField("Content-Length: 2\r\n", ""),
		"a list of one length":         {sent: okLine + "Content-Length: 2, 02\r\n\r\nok", head: plain},
		"a length with many zeros":     {sent: okLine + "Content-Length: 00000000000000000002\r\n\r\nok", head: plain},
		"a space after the length":     {sent: okLine + "Content-Length : 2\r\n\r\nokay", head: plain},
		"the coding identity":          withField("Transfer-Encoding: identity\r\n", ""),
		"chunked twice":                {sent: okLine + "Transfer-Encoding: chunked\r\n" + okChunks + "2\r\nok\r\n0\r\n\r\n", head: okLine},
		"chunks with bare line feeds":  {sent: okLine + okChunks + "1\no\n1\r\nk\n0\n\n", head: okLine},
		"padded chunk sizes":           {sent: okLine + okChunks + "0002  \r\nok\r\n0 \r\n\r\n", head: okLine},
		"odd trailers":                 {sent: okLine + okChunks + "2\r\nok\r\n0\r\nno field\nA : 1\r\n\n", head: okLine},
		"no line after the last chunk": {sent: okLine + okChunks + "2\r\nok\r\n0\r\n", head: okLine},

		"a length and chunks":         {sent: okLine + "Content-Length: 1\r\n" + okChunks + "2\r\nok\r\n0\r\n\r\n", cause: "both a length and chunks", twoWays: true},
		"two lengths":                 {sent: okLine + "Content-Length: 1\r\n" + okLength, cause: "Content-Length is not one number", twoWays: true},
		"a signed length":             {sent: okLine + "Content-Length: +2\r\n\r\nok", cause: "Content-Length is not one number", twoWays: true},
		"an empty length":             {sent: okLine + "Content-Length:\r\n\r\nok", cause: "Content-Length is not one number", twoWays: true},
		"chunks in HTTP/1.0":          {sent: "HTTP/1.0 200 OK\r\n" + okChunks + "2\r\nok\r\n0\r\n\r\n", cause: "chunks in HTTP/1.0", twoWays: true},
		"another coding":              {sent: okLine + "Transfer-Encoding: gzip, chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", cause: "a transfer coding other than chunked", twoWays: true},
		"a line feed in an extension": {sent: okLine + okChunks + "2;a\nok\r\n0\r\n\r\n", cause: "bad chunks", twoWays: true},
		"a carriage return in a line": {sent: okLine + "A: 1\rB: 2\r\n" + okLength, cause: "a carriage return inside a line"},
		"text before the blank line":  {sent: okLine + "some text\r\n" + okLength, cause: "a line that is no field"},
		"no status line":              {sent: "ok", cause: "no status line"},
		"a status of four digits":     {sent: "HTTP/1.1 2000 OK\r\n" + okLength, cause: "no status from 100 to 999"},
		"too many fields":             {sent: okLine + strings.Repeat("A: 1\r\n", 1000) + okLength, cause: "head too large"},
		"a head cut short":            {sent: okLine + "A: 1", cause: "closed its connection inside the reply's head"},
		"nothing":                     {cause: "closed its connection without a reply"},
	}
}()

// serveOddReplies answers with the reply that the field Odd names.
func serveOddReplies(t *testing.T) (address string) {
	origin := newRawOrigin(t)
	go func() {
		for conn, err := origin.Accept(); err == nil; conn, err = origin.Accept() {
			if r, err := http.ReadRequest(bufio.NewReader(conn)); err == nil {
				_, _ = io.WriteString(conn, oddReplies[r.Header.Get("Odd")].sent)
			}
			conn.Close()
		}
	}()
	return origin.address()
}

func askForOddReply(t *testing.T, conn net.Conn, name string) (head, body string) {
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	_, err := io.WriteString(conn, "GET / HTTP/1.0\r\nOdd: "+name+"\r\n\r\n")
	must(t, err)
	all, err := io.ReadAll(conn)
	must(t, err)
	head, body, _ = strings.Cut(string(all), "\r\n\r\n")
	return head, body
}

func TestAnOddReplyIsSentOnCleanOrItsFaultIsLogged(t *testing.T) {
	s := newSite(t, serveOddReplies(t), noClientLimits)
	for name, odd := range oddReplies {
		head, body := askForOddReply(t, s.dial(), name)
		clean, _, _ := strings.Cut(head, "Date: ")
		switch {
		case odd.cause == "" && (clean != odd.head || body != "ok"):
			t.Errorf("%s: got %q and %q, want %q", name, clean, body, odd.head)
		case odd.cause != "" && (!strings.HasPrefix(head, "HTTP/1.1 502") || !strings.Contains(s.events.String(), odd.cause)):
			t.Errorf("%s: got %.40q, want 502 and an event with %q", name, head, odd.cause)
		}
	}
}

func TestAnOddReplyMaySplitAtEveryByte(t *testing.T) {
	for _, name := range []string{"bare line feeds", "doubled carriage returns", "a blank line first", "a folded line", "chunks with bare line feeds"} {
		s, client, upstream, _ := scripted(t, get)
		for _, c := range []byte(oddReplies[name].sent) {
			upstream.send(string(c))
			s.advance(0)
		}
		client.reply().is(t, 200, "ok")
	}
}

func TestAConnectionIsNotReusedAfterARepairedHead(t *testing.T) {
	_, client, upstream, _ := scripted(t, get)
	upstream.send(oddReplies["bare line feeds"].sent)
	client.reply().is(t, 200, "ok")
	upstream.expectEnd()
}

func TestAReplyWithoutABodyNeedsNoSoundFraming(t *testing.T) {
	const both = "Content-Length: 9\r\n" + okChunks
	for request, sent := range map[string]string{get: "HTTP/1.1 304 Same\r\n", "HEAD / HTTP/1.1\r\nHost: a\r\n\r\n": okLine} {
		_, client, upstream, _ := scripted(t, request)
		upstream.send(sent + date + both)
		client.expect(sent + date + "\r\n")
	}
}

// startNginx returns a function that connects to it.
func startNginx(t *testing.T, upstream string) func() net.Conn {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, `daemon off; master_process off; pid pid; events {}
		http {
			access_log off; proxy_temp_path .; client_body_temp_path .; scgi_temp_path .; uwsgi_temp_path .; fastcgi_temp_path .;
			server { listen unix:%s/s; location / { proxy_pass http://%s; proxy_http_version 1.1; } }
		}`, dir, upstream), 0o600))
	program, err := exec.LookPath("nginx")
	if err != nil {
		program = "/usr/sbin/nginx"
	}
	nginx := exec.CommandContext(t.Context(), program, "-p", dir, "-c", "nginx.conf", "-e", "errors")
	must(t, nginx.Start())
	t.Cleanup(func() { _ = nginx.Wait() })
	return func() net.Conn {
		conn, err := net.Dial("unix", dir+"/s")
		for deadline := time.Now().Add(patience); err != nil && time.Now().Before(deadline); conn, err = net.Dial("unix", dir+"/s") {
			time.Sleep(time.Millisecond)
		}
		must(t, err)
		return conn
	}
}

func TestWhatNginxServesIsServed(t *testing.T) {
	dialNginx := startNginx(t, serveOddReplies(t))
	for name, odd := range oddReplies {
		head, body := askForOddReply(t, dialNginx(), name)
		served := strings.Contains(head, "Server: nginx") && body == "ok"
		t.Logf("%s: nginx %v, Seawall %v", name, served, odd.cause == "")
		if served && odd.cause != "" && !odd.twoWays || !served && name == "nothing odd" {
			t.Errorf("%s: nginx answers %q and %.40q", name, head, body)
		}
	}
}

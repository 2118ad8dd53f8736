package main

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"syscall"
	"testing"
	"time"
)

func TestOurOwnPauseIsHeldAgainstNobody(t *testing.T) {
	t.Parallel()
	const timeout = 2 * time.Second
	arrived, stopped := make(chan struct{}), make(chan struct{})
	p := start(t, site(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/held" {
			close(arrived)
			<-stopped
		}
	}), "--header-timeout", timeout.String(), "--upstream-timeout", timeout.String(), "--queue-timeout", timeout.String(), "--upstream-concurrency", "1")
	var clients []net.Conn
	begin := func(text string) {
		conn := must(alice.dial(p.addr))
		t.Cleanup(func() { conn.Close() })
		must(io.WriteString(conn, text))
		clients = append(clients, conn)
	}
	begin("GET /held HTTP/1.1\r\nHost: a\r\n\r\n")
	<-arrived
	begin("GET /queued HTTP/1.1\r\nHost: a\r\n\r\n")
	for range 30 {
		begin("GET / HTTP/1.1\r\n")
	}
	p.operator().status() // by now every loop has seen its clients

	p.signal(syscall.SIGSTOP)
	close(stopped)
	for _, conn := range clients[2:] {
		must(io.WriteString(conn, "Host: a\r\n\r\n"))
	}
	time.Sleep(timeout + time.Second) // only real time passes for a stopped process
	p.signal(syscall.SIGCONT)
	for i, conn := range clients {
		if got := must(http.ReadResponse(bufio.NewReader(conn), nil)); got.StatusCode != http.StatusOK {
			t.Errorf("client %d got %s", i, got.Status)
		}
	}
	wantParts(t, p.stop(), " refused=0")
}

package main

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
)

func TestShortOfMemoryItShedsStalledClientsAndRecovers(t *testing.T) {
	t.Parallel()
	p := spawn(t, "env", "GOMEMLIMIT=32MiB", binary, "--listen", "127.0.0.1:0", "--upstream", says(t, "hello"), "--max-conns", "2000",
		"--conn-rate", "off", "--conns-per-ip", "off", "--rate", "off", "--min-rate", "off").listening()
	upload := fmt.Appendf(nil, "POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 99999\r\n\r\n%s", strings.Repeat("x", 30<<10))
	var crowd []net.Conn
	for range 900 {
		if conn, err := alice.dial(p.addr); err == nil {
			_, _ = conn.Write(upload) // it may have been evicted already
			crowd = append(crowd, conn)
		}
	}
	p.await("WARN.*memory is short")
	eventually(t, "an eviction, and a visitor to be served", func() bool {
		return bob.get(p.addr).status == http.StatusOK && strings.Contains(p.log(), "evicted")
	})
	for _, conn := range crowd {
		conn.Close()
	}
	p.await("memory is no longer short")
	bob.get(p.addr).want(t, 200)
	p.stop()
}

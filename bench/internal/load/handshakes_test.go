package load

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"seawall/bench/internal/loopback"
)

func TestEachKindOfHandshakeIsWhatItSays(t *testing.T) {
	port, listener, err := loopback.Listen()
	if err != nil {
		t.Fatal(err)
	}
	defer port.Close()
	var tickets atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.Listener.Close()
	server.Listener, server.TLS = listener, &tls.Config{CurvePreferences: []tls.CurveID{tls.X25519}}
	server.TLS.WrapSession, server.Config.ErrorLog = server.TLS.EncryptTicket, log.New(io.Discard, "", 0)
	server.TLS.UnwrapSession = func(ticket []byte, state tls.ConnectionState) (*tls.SessionState, error) {
		tickets.Add(1)
		return server.TLS.DecryptTicket(ticket, state)
	}
	server.TLS.SetSessionTicketKeys([][32]byte{{1}})
	server.StartTLS()
	defer server.Close()
	for name, tool := range map[string]Tool{"handshakes": Handshakes, "hellos": Hellos} {
		for _, resume := range []bool{false, true} {
			tickets.Store(0)
			report, err := tool(t.Context(), port, Work{Path: "/", Connections: 2, Resume: resume}, 20*time.Millisecond, "")
			if want := map[bool]int{true: report.Requests}[resume]; err != nil || report.Requests < 2 || int(tickets.Load()) != want {
				t.Errorf("%s, resumed %v: %d requests, %d tickets, %v", name, resume, report.Requests, tickets.Load(), err)
			}
		}
	}
	if _, err := Handshakes(t.Context(), port, Work{Path: "/", Connections: 1, PostQuantum: true}, time.Millisecond, ""); err == nil {
		t.Error("a server without the post-quantum key exchange passes for one")
	}
}

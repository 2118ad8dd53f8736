// Package remote calls the admin port of a running proxy, and prints its answers for a terminal.
// The token goes to the given address only: no proxy is used and no redirect followed.
package remote

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	"seawall/l7/admin"
)

const (
	dialTimeout = 3 * time.Second
	// callTimeout leaves room for a reload that reads millions of addresses.
	callTimeout  = 90 * time.Second
	largestReply = 32 << 20
)

// Port is an admin port. Token may be empty.
type Port struct {
	Addr  string
	Token []byte
}

// Refusal is an error that the port has answered with.
type Refusal struct {
	Status int
	Text   string
}

func (r Refusal) Error() string { return r.Text }

// Call sends the request, in JSON unless it is nil, and returns the body of a 200.
func (p Port) Call(ctx context.Context, method, path string, request any) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	body, err := p.Open(ctx, method, path, request)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return p.read(http.StatusOK, body)
}

// Open is Call for an answer that may never end. The caller closes it.
func (p Port) Open(ctx context.Context, method, path string, request any) (io.ReadCloser, error) {
	var body bytes.Buffer
	if request != nil {
		if err := json.NewEncoder(&body).Encode(request); err != nil {
			return nil, err
		}
	}
	r, err := http.NewRequestWithContext(ctx, method, "http://"+dialable(p.Addr)+path, &body)
	if err != nil {
		return nil, err
	}
	r.Header.Set("Content-Type", "application/json")
	if len(p.Token) > 0 {
		r.Header.Set("Authorization", "Bearer "+string(p.Token))
	}
	transport := &http.Transport{DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, DisableKeepAlives: true, ResponseHeaderTimeout: callTimeout}
	response, err := transport.RoundTrip(r)
	if err != nil {
		return nil, fmt.Errorf("no answer from the admin port %s; is Seawall running, and with this --admin? (%w)", p.Addr, err)
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	_, err = p.read(response.StatusCode, response.Body)
	return nil, err
}

// read returns an error for any status but 200.
func (p Port) read(status int, body io.Reader) ([]byte, error) {
	reply, err := io.ReadAll(io.LimitReader(body, largestReply))
	var failure admin.Failure
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading from the admin port %s: %w", p.Addr, err)
	case json.Unmarshal(reply, &failure) != nil, status != http.StatusOK && failure.Error == "":
		return nil, fmt.Errorf("%s answered %d, and not in JSON: it is busy, or no admin port (--admin)", p.Addr, status)
	case status != http.StatusOK:
		return nil, Refusal{status, failure.Error}
	}
	return reply, nil
}

// dialable reaches a port that listens on every address through loopback.
func dialable(address string) string {
	host, port, _ := net.SplitHostPort(address)
	if addr, err := netip.ParseAddr(host); host == "" || err == nil && addr.IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return address
}

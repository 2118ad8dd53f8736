package drill

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"time"

	"seawall/bench/internal/loopback"
)

const (
	echoPath = "/echo"
	// echoPatience is long, since an echo is there to be checked and not to be timed.
	echoPatience = 10 * time.Second
)

// noise is up to 256 KiB of bytes that follow from seed. Most are short.
func noise(seed [sha256.Size]byte) []byte {
	source := rand.NewChaCha8(seed)
	text := make([]byte, source.Uint64()%(256<<10)>>(source.Uint64()%12))
	_, _ = source.Read(text)
	return text
}

// echo is the one right reply to a target, which holds a nonce, and a body with this checksum.
func (o *origin) echo(target string, sum [sha256.Size]byte) []byte {
	return append(fmt.Appendf(nil, "%s%x\n", o.stamp(target), sum), noise(sum)...)
}

// serveEcho frames its reply by length or in chunks, as the checksum falls.
func (o *origin) serveEcho(conn net.Conn, request *http.Request) bool {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return false
	}
	sum := sha256.Sum256(body)
	text := o.echo(request.RequestURI, sum)
	reply := http.Response{StatusCode: http.StatusOK, ProtoMajor: 1, ProtoMinor: 1, ContentLength: int64(len(text)), Body: io.NopCloser(bytes.NewReader(text))}
	if sum[0]%2 == 0 {
		reply.ContentLength, reply.TransferEncoding = -1, []string{"chunked"}
	}
	var whole bytes.Buffer
	_ = reply.Write(&whole)
	return o.send(conn, net.Buffers{whole.Bytes()}) && !request.Close
}

// echoer is a visitor that checks every byte, in both directions.
type echoer struct {
	site   site
	client *http.Client
}

func newEchoer(s site, from loopback.Client, multiplexed bool) echoer {
	return echoer{s, &http.Client{Timeout: echoPatience, Transport: &http.Transport{
		DialContext:     func(ctx context.Context, _, _ string) (net.Conn, error) { return from.Dial(ctx, s.port) },
		TLSClientConfig: loopback.TLS(), ForceAttemptHTTP2: multiplexed,
	}}}
}

// ask returns errWrongReply for a whole reply that is another's, or has been changed.
func (e echoer) ask(ctx context.Context, nonce int) error {
	target, scheme := numbered(echoPath, probeCrowd, nonce), "http"
	if e.site.secure {
		scheme = "https"
	}
	sent := noise(sha256.Sum256([]byte(target)))
	var body io.Reader = bytes.NewReader(sent)
	if len(sent)%2 == 0 {
		body = io.MultiReader(body) // hides the length
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, scheme+"://site.example"+target, body)
	if err != nil {
		return err
	}
	reply, err := e.client.Do(request)
	if err != nil {
		return lateOr(err, errNoReply)
	}
	defer reply.Body.Close()
	switch got, err := io.ReadAll(io.LimitReader(reply.Body, MaxBody)); {
	case err != nil:
		return lateOr(err, errCutShort)
	case reply.StatusCode != http.StatusOK:
		return refusal{status: reply.StatusCode}
	case !bytes.Equal(got, e.site.origin.echo(target, sha256.Sum256(sent))):
		return errWrongReply
	}
	return nil
}

package token

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	refreshEvery = 5 * time.Minute
	// retryAfter is the least time between two fetches, however many unknown keys clients name.
	retryAfter   = 5 * time.Second
	fetchTimeout = 10 * time.Second
	maxDocument  = 1 << 20
	maxRedirects = 3
)

// Keys are the keys in force.
type Keys struct {
	current atomic.Pointer[keySet]
	// missed is set when a token names a key that is not there, or fails under the one that is.
	missed atomic.Bool

	url     string
	fetched time.Time
	failing bool
}

// Remote reports whether the keys come from a URL.
func (k *Keys) Remote() bool { return k.url != "" }

// Inherit takes the keys that were fetched from the same URL, and reports whether there were any.
func (k *Keys) Inherit(old *Keys) bool {
	set := old.current.Load()
	if !k.Remote() || k.url != old.url || len(set.keys) == 0 {
		return false
	}
	k.current.Store(set)
	return true
}

// Refresh fetches the keys if that is due. If it fails, the old keys stay. One goroutine calls it at a time.
func (k *Keys) Refresh(ctx context.Context, now time.Time, log *slog.Logger) {
	if age := now.Sub(k.fetched); age < retryAfter || age < refreshEvery && !k.failing && !k.missed.Load() {
		return
	}
	k.missed.Store(false)
	k.fetched = now
	set, err := fetch(ctx, k.url)
	switch {
	case errors.Is(err, context.Canceled):
	case err != nil && !k.failing:
		log.Warn("cannot fetch the token keys; those fetched before stay in use", "setting", "jwt.jwks_url",
			"keys", len(k.current.Load().keys), "error", err)
	case err == nil && k.failing:
		log.Info("fetched the token keys again", "keys", len(set.keys))
	}
	k.failing = err != nil
	if !k.failing && !bytes.Equal(set.document, k.current.Load().document) {
		k.current.Store(set)
	}
}

func fetch(ctx context.Context, address string) (*keySet, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("it is not a URL")
	}
	request.Close = true
	client := http.Client{Timeout: fetchTimeout, CheckRedirect: func(next *http.Request, before []*http.Request) error {
		if len(before) > maxRedirects || before[0].URL.Scheme == "https" && next.URL.Scheme != "https" {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	reply, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL, which may hold a secret
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d", reply.StatusCode)
	}
	document, err := io.ReadAll(io.LimitReader(reply.Body, maxDocument))
	if err != nil {
		return nil, err
	}
	return readJWKS(document, false)
}

package token

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"seawall/l7/policy"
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

	sources []*source
	fetched time.Time
	joining sync.Mutex
}

// source is a URL of keys. Only Refresh uses it, but for last.
type source struct {
	url string
	// issuer is set if the keys count for no other.
	issuer  string
	last    atomic.Pointer[keySet]
	failing bool
}

func sourcesOf(settings *policy.JWT) (sources []*source) {
	if settings.JWKSURL == "" {
		return nil
	}
	sources = []*source{{url: settings.JWKSURL}}
	for i, address := range settings.OtherJWKSURLs {
		sources[0].issuer = settings.Issuer
		sources = append(sources, &source{url: address, issuer: settings.OtherIssuers[i]})
	}
	for _, s := range sources {
		s.last.Store(new(keySet))
	}
	return sources
}

// Remote reports whether the keys come from URLs.
func (k *Keys) Remote() bool { return len(k.sources) > 0 }

// Inherit takes the keys that were fetched from the same URLs, and reports whether each had some.
func (k *Keys) Inherit(old *Keys) bool {
	if !k.Remote() {
		return false
	}
	isComplete := true
	for _, s := range k.sources {
		if i := slices.IndexFunc(old.sources, func(other *source) bool { return other.url == s.url }); i >= 0 {
			s.last.Store(old.sources[i].last.Load())
		}
		isComplete = isComplete && len(s.last.Load().keys) > 0
	}
	k.join()
	return isComplete
}

// join puts the keys of all sources in force.
func (k *Keys) join() {
	k.joining.Lock()
	defer k.joining.Unlock()
	all := new(keySet)
	for _, s := range k.sources {
		for _, key := range s.last.Load().keys {
			key.issuer = s.issuer
			all.keys = append(all.keys, key)
		}
	}
	k.current.Store(all)
}

// Refresh fetches the keys if that is due. Where it fails, the old keys stay. One goroutine calls it at a time.
func (k *Keys) Refresh(ctx context.Context, now time.Time, log *slog.Logger) {
	isFailing := slices.ContainsFunc(k.sources, func(s *source) bool { return s.failing })
	if age := now.Sub(k.fetched); age < retryAfter || age < refreshEvery && !isFailing && !k.missed.Load() {
		return
	}
	k.missed.Store(false)
	k.fetched = now
	// Side by side, so that one issuer's outage keeps no other's keys waiting.
	var fetches sync.WaitGroup
	for _, s := range k.sources {
		fetches.Go(func() {
			if s.refresh(ctx, log) {
				k.join()
			}
		})
	}
	fetches.Wait()
}

func (s *source) refresh(ctx context.Context, log *slog.Logger) (changed bool) {
	if s.issuer != "" {
		log = log.With("issuer", s.issuer)
	}
	set, err := fetch(ctx, s.url)
	switch {
	case errors.Is(err, context.Canceled):
	case err != nil && !s.failing:
		log.Warn("cannot fetch the token keys; those fetched before stay in use", "setting", "jwt.jwks_url",
			"keys", len(s.last.Load().keys), "error", err)
	case err == nil && s.failing:
		log.Info("fetched the token keys again", "keys", len(set.keys))
	}
	s.failing = err != nil
	if s.failing || bytes.Equal(set.document, s.last.Load().document) {
		return false
	}
	s.last.Store(set)
	return true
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

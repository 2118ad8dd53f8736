package crawler

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"time"

	"seawall/counters"
	"seawall/netedge"
	"seawall/netedge/addrlist"
)

const (
	refreshAfter = 12 * time.Hour
	// The wait after a failure doubles from the first to the longest.
	firstBackoff   = 10 * time.Second
	longestBackoff = time.Hour
	fetchTimeout   = 30 * time.Second
	maxRedirects   = 3
	// maxDocument has room for the lists of the largest clouds.
	maxDocument = 8 << 20
	maxRanges   = 1 << 17
)

// listID is the digest of a URL. It is what gets stored, since the URL may hold a secret.
type listID [sha256.Size]byte

// publishedList is the last good copy of the ranges at a URL.
type publishedList struct {
	ranges  []netip.Prefix
	set     *netedge.AddrSet
	fetched counters.Instant

	fetching   bool
	began, due counters.Instant
	// backoff is zero unless the last fetch failed.
	backoff time.Duration
}

func (l *publishedList) isAwaited(now counters.Instant) bool {
	return l.fetching && l.backoff == 0 && now.Sub(l.began) < MaxPending
}

func (l *publishedList) keep(ranges []netip.Prefix, set *netedge.AddrSet, fetched counters.Instant) {
	l.ranges, l.set, l.fetched, l.due, l.backoff = ranges, set, fetched, fetched.Add(refreshAfter), 0
}

// refresh begins to fetch an entry's ranges if that is due. It needs the mutex.
func (v *Verifier) refresh(e *entry, now counters.Instant) {
	list := e.list
	if list.fetching || now < list.due || v.ctx.Err() != nil {
		return
	}
	list.fetching, list.began = true, now
	v.running.Go(func() {
		ranges, err := v.fetch(e.AddressesURL)
		set := netedge.NewAddrSet(ranges)

		v.mutex.Lock()
		wasFailing, kept := list.backoff > 0, len(list.ranges)
		list.fetching = false
		if err == nil {
			list.keep(ranges, set, now)
		} else {
			list.backoff = min(max(2*list.backoff, firstBackoff), longestBackoff)
			list.due = now.Add(list.backoff)
		}
		v.mutex.Unlock()

		if err != nil && !wasFailing && v.ctx.Err() == nil {
			v.log.Warn("cannot fetch a crawler's ranges; those fetched before stay in use", "crawler", e.name, "ranges", kept, "error", err)
		} else if err == nil && wasFailing {
			v.log.Info("fetched a crawler's ranges again", "crawler", e.name, "ranges", len(ranges))
		}
	})
}

func (v *Verifier) fetch(address string) ([]netip.Prefix, error) {
	document, err := v.download(address)
	if err != nil {
		return nil, err
	}
	ranges, err := addrlist.Parse(string(document))
	switch {
	case err != nil:
		return nil, err
	case len(ranges) == 0:
		return nil, errors.New("the list is empty")
	case len(ranges) > maxRanges:
		return nil, fmt.Errorf("the list has more than %d ranges", maxRanges)
	}
	return ranges, nil
}

func (v *Verifier) download(address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(v.ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("it is not a URL")
	}
	request.Close = true
	request.Header.Set("User-Agent", "Seawall")
	client := http.Client{Transport: v.transport, Timeout: fetchTimeout, CheckRedirect: followOverTLS}
	reply, err := client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // without the URL
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %d", reply.StatusCode)
	}
	document, err := io.ReadAll(io.LimitReader(reply.Body, maxDocument+1))
	if len(document) > maxDocument {
		return nil, fmt.Errorf("the list is larger than %d MiB", maxDocument>>20)
	}
	return document, err
}

func followOverTLS(next *http.Request, before []*http.Request) error {
	if len(before) > maxRedirects || next.URL.Scheme != "https" {
		return http.ErrUseLastResponse
	}
	next.Header.Del("Referer")
	return nil
}

package crawler

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"time"

	"seawall/counters"
	"seawall/netedge"
)

const (
	savedVersion = 1
	// forgetAfter is the age at which a restart drops what has not been confirmed since.
	forgetAfter = 30 * 24 * time.Hour
)

// saved is the stored form. Its times are in seconds of Unix time.
type saved struct {
	Version int         `json:"version"`
	Hosts   []savedHost `json:"hosts"`
	Lists   []savedList `json:"lists"`
}

type savedHost struct {
	Addr      netip.Addr `json:"addr"`
	Name      string     `json:"name"`
	Confirmed uint32     `json:"confirmed"`
}

type savedList struct {
	URLDigest string         `json:"url_sha256"`
	Fetched   uint32         `json:"fetched"`
	Ranges    []netip.Prefix `json:"ranges"`
}

func toSeconds(i counters.Instant) uint32 { return uint32(time.Duration(i) / time.Second) }

// fromSeconds does not believe a time that is still to come.
func fromSeconds(seconds uint32, now counters.Instant) counters.Instant {
	return min(counters.Instant(time.Duration(seconds)*time.Second), now)
}

// Save returns the verified addresses and the fetched ranges, for Load.
func (v *Verifier) Save(now counters.Instant) []byte {
	state := saved{Version: savedVersion}
	v.mutex.Lock()
	hosts := maps.Clone(v.verified.hosts)
	for id, list := range v.published {
		if list.ranges != nil {
			state.Lists = append(state.Lists, savedList{hex.EncodeToString(id[:]), toSeconds(list.fetched), list.ranges})
		}
	}
	v.mutex.Unlock()
	for addr, known := range hosts {
		if now.Sub(known.confirmed) < forgetAfter {
			state.Hosts = append(state.Hosts, savedHost{addr, known.name, toSeconds(known.confirmed)})
		}
	}
	data, _ := json.Marshal(state) // these types always can be
	return data
}

// Load adds what Save returned to what is known, before or after Configure. After an error it has added nothing.
func (v *Verifier) Load(data []byte, now counters.Instant) error {
	var state saved
	err := json.Unmarshal(data, &state)
	if state.Version > savedVersion || err == nil && state.Version != savedVersion {
		return fmt.Errorf("the saved crawlers are of version %d; this Seawall reads version %d", state.Version, savedVersion)
	} else if err != nil {
		return fmt.Errorf("the saved crawlers are damaged: %w", err)
	}
	for _, list := range state.Lists {
		v.loadList(list, now)
	}
	for _, stored := range state.Hosts {
		v.loadHost(stored, now)
	}
	return nil
}

func (v *Verifier) loadHost(stored savedHost, now counters.Instant) {
	confirmed := fromSeconds(stored.Confirmed, now)
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if _, isKnown := v.verified.hosts[stored.Addr]; !isKnown && stored.Addr.IsValid() && now.Sub(confirmed) < forgetAfter {
		v.verified.add(stored.Addr, host{stored.Name, confirmed})
	}
}

func (v *Verifier) loadList(stored savedList, now counters.Instant) {
	digest, err := hex.DecodeString(stored.URLDigest)
	fetched := fromSeconds(stored.Fetched, now)
	if err != nil || len(digest) != len(listID{}) || len(stored.Ranges) == 0 || now.Sub(fetched) >= forgetAfter {
		return
	}
	id, set := listID(digest), netedge.NewAddrSet(stored.Ranges)
	v.mutex.Lock()
	defer v.mutex.Unlock()
	if v.published[id] == nil {
		v.published[id] = new(publishedList)
	}
	if list := v.published[id]; list.ranges == nil {
		list.keep(stored.Ranges, set, fetched)
	}
}

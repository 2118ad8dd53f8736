package screen

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"seawall/counters"
)

// KeyOf returns the key that a limit counts a client under, from one value for each of the limit's keys.
// A value for a first_of key is written as KEY:VALUE. No error quotes a value, which may be a secret.
func (s *Screen) KeyOf(limitName string, values []string) (joined counters.Key, err error) {
	l := s.limits[limitName]
	if l == nil {
		return joined, fmt.Errorf("no limit is named %q", limitName)
	} else if len(values) != len(l.by) {
		return joined, fmt.Errorf("%s is counted by %s; give one value for each", limitName, strings.Join(l.By, "/"))
	}
	for i, k := range l.by {
		next, err := s.keyOf(k, values[i])
		if err != nil {
			return joined, err
		} else if i > 0 {
			next = joined.Join(next)
		}
		joined = next
	}
	return joined, nil
}

func (s *Screen) keyOf(k *key, value string) (counters.Key, error) {
	switch k.source {
	case fromNowhere:
		return counters.Key{}, nil
	case fromAddress, fromSubnet:
		addr, err := netip.ParseAddr(value)
		if err != nil {
			return counters.Key{}, fmt.Errorf("the key %s takes an address", k.name)
		} else if k.source == fromSubnet {
			return counters.SubnetKey(addr), nil
		}
		return counters.AddrKey(addr, s.policy.IPv6Prefix), nil
	case fromFirstOf:
		name, rest, _ := strings.Cut(value, ":")
		if i := slices.Index(k.FirstOf, name); i >= 0 {
			return s.keyOf(k.firstOf[i], rest)
		}
		return counters.Key{}, fmt.Errorf("the key %s is the first of several; write it as in %s:VALUE", k.name, k.FirstOf[0])
	case fromASN:
		value = strings.TrimPrefix(strings.ToLower(value), "as")
	case fromHost, fromPath, fromSegment, fromCountry, fromCohort:
		value = strings.ToLower(value)
	}
	key, ok := k.digest(new([]byte), []byte(value))
	if !ok {
		return key, fmt.Errorf("the key %s has no such value", k.name)
	}
	return key, nil
}

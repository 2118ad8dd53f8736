package certs

import (
	"cmp"
	"crypto/tls"
	"maps"
	"slices"
	"strings"

	"seawall/l7/admin"
)

// List returns the sites' certificates, with the names that have none yet.
func (k *Keeper) List() (all []admin.Certificate) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(k.ordered)) {
		c := admin.Certificate{Name: name}
		if held := k.ordered[name]; held != nil {
			c = describe(name, held)
		}
		c.Ordered, c.Failure = true, k.failures[name]
		all = append(all, c)
	}
	for _, name := range slices.Sorted(maps.Keys(k.given)) {
		for i := range k.given[name] {
			all = append(all, describe(name, &k.given[name][i]))
		}
	}
	return all
}

// Describe names a listener's certificates by their first name, or else by its address.
func Describe(listener string, certificates []tls.Certificate) (all []admin.Certificate) {
	for i := range certificates {
		name := listener
		if leaf := certificates[i].Leaf; leaf != nil && len(leaf.DNSNames) > 0 {
			name = strings.ToValidUTF8(leaf.DNSNames[0], "")
		}
		all = append(all, describe(name, &certificates[i]))
	}
	return all
}

func describe(name string, certificate *tls.Certificate) admin.Certificate {
	c := admin.Certificate{Name: name}
	if leaf := certificate.Leaf; leaf != nil {
		c.Issuer, c.Until = cmp.Or(strings.Join(leaf.Issuer.Organization, ", "), leaf.Issuer.CommonName), leaf.NotAfter.UTC()
	}
	return c
}

package configs

import (
	"fmt"
	"strings"

	"seawall/l7/policy"
)

func (b *builder) crawler(c *policy.Crawler) decoder {
	keys := fields{
		"agent":     words(&c.Agents),
		"addresses": func(e entry) error { return b.decodeCrawlerAddresses(e, c) },
		"domains":   several(list(&c.Domains, parseDomain)),
	}
	return func(e entry) error {
		if isOff(e.scalar) {
			return nil
		}
		if err := keys.require(e, "agent"); err != nil {
			return err
		}
		for _, agent := range c.Agents {
			if !strings.Contains(agent, "*") {
				b.warn("%s: %q must be the whole User-Agent; for one that contains it, write \"*%s*\"", e.follow([]string{"agent"}).where(), agent, agent)
			}
		}
		return nil
	}
}

// parseDomain also takes the forms in which owners document their domains: .example.com and *.example.com.
func parseDomain(s string) (string, error) {
	domain := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(s)), "*.")
	return parseText(strings.Trim(domain, "."))
}

// decodeCrawlerAddresses reads ranges, files of them, and at most one URL.
func (b *builder) decodeCrawlerAddresses(e entry, c *policy.Crawler) error {
	texts, err := e.texts()
	if err != nil {
		return err
	}
	var local []text
	for _, t := range texts {
		switch {
		case !strings.Contains(t.value, "://"):
			local = append(local, t)
		case c.AddressesURL != "":
			return fmt.Errorf("%s: a crawler has one URL; give the next to another crawler with the same agent", t.where)
		default:
			c.AddressesURL = strings.TrimSpace(t.value)
		}
	}
	var entries []addressEntry
	if err := addresses(&entries)(local); err != nil {
		return err
	}
	c.Addresses, err = b.addressSet(entries)
	if err == nil && len(entries) > 0 && c.Addresses == nil {
		// More likely a download that failed than a crawler without addresses.
		return e.errorf("%s holds no address", entries[0].file.path())
	}
	return err
}

package fleet

import (
	"crypto/rand"
	"encoding/base64"
	mathrand "math/rand/v2"
	"strings"
	"sync"
)

const (
	// Strength is the pages that a fleet asks for, as a multiple of what the origin can serve.
	Strength = 5

	shieldCookie = "seawall_shield"
	hoardSize    = 2000
)

// Fleet is one way to scrape a site.
type Fleet struct {
	Number, Name string

	shape  func() *shape
	climbs bool // with a jar that lasts for one view
	assets bool
	// keepsAddress has one address last for a view. Otherwise each request has a fresh one, on the ladder too.
	keepsAddress bool
	forges       bool
	hoards       bool
}

// Fleets returns all that there are.
func Fleets() []Fleet {
	only := func(s *shape) func() *shape { return func() *shape { return s } }
	return []Fleet{
		{Number: "1", Name: "one user agent", shape: only(scraper)},
		{Number: "2", Name: "copies browsers", shape: anyBrowser},
		{Number: "3", Name: "poses as the crawler", shape: only(searchEngine)},
		{Number: "4", Name: "solves", shape: only(headless), climbs: true},
		{Number: "4k", Name: "solves, keeps its address", shape: only(headless), climbs: true, keepsAddress: true},
		{Number: "5", Name: "invents shapes", shape: inventShape},
		{Number: "6", Name: "forges and copies cookies", shape: only(headless), forges: true},
		{Number: "7", Name: "like newcomers", shape: anyBrowser, climbs: true, assets: true},
		{Number: "7k", Name: "like newcomers, keeps its address", shape: anyBrowser, climbs: true, assets: true, keepsAddress: true},
		{Number: "8", Name: "gathers cookies", shape: anyBrowser, hoards: true},
	}
}

func (f Fleet) String() string { return f.Number + ". " + f.Name }

// botnet is a fleet at work.
type botnet struct {
	Fleet
	site *site
	// accomplices are real visitors whose cookies it copies.
	accomplices []client

	mu    sync.Mutex
	hoard []client // bots that have a cookie
}

func (b *botnet) newBot() client {
	c := client{shape: b.shape(), assets: b.assets, roams: !b.keepsAddress, isBot: true}
	if b.keepsAddress {
		c.from = b.site.addresses.fresh()
	}
	switch {
	case b.climbs:
		c.jar, c.skill = newJar(), solves
	case b.forges:
		c.jar = b.falseCookies()
	case b.hoards:
		c.jar = newJar()
	}
	return c
}

// next is the bot for a view. While its hoard is short, a fleet spends half of its views on filling it.
func (b *botnet) next() (c client, isNew bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.hoard) >= hoardSize || len(b.hoard) > 0 && mathrand.IntN(2) == 0 {
		return pick(b.hoard), false
	}
	return b.newBot(), true
}

// gather keeps a new bot that has been given a cookie.
func (b *botnet) gather(c client) {
	if !b.hoards || len(c.jar.all()) == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.hoard) < hoardSize {
		b.hoard = append(b.hoard, c)
	}
}

// falseCookies are, in equal parts, a forged shield cookie, a forged session, both, and copies of real ones.
func (b *botnet) falseCookies() *jar {
	genuine := pick(b.accomplices).jar
	shield, session := shieldCookie+"="+forge(genuine.value(shieldCookie)), SessionCookie+"="+rand.Text()
	return newJar(pick([][]string{{shield}, {session}, {shield, session}, genuine.all()})...)
}

// forge keeps a real cookie's version and length, and invents the rest.
func forge(genuine string) string {
	version, rest, found := strings.Cut(genuine, ".")
	if !found {
		version, rest = "1", strings.Repeat("A", 48)
	}
	noise := make([]byte, len(rest)*3/4)
	rand.Read(noise)
	return version + "." + base64.RawURLEncoding.EncodeToString(noise)
}

package fleet

import (
	"math/rand/v2"
	"sync/atomic"

	"seawall/bench/internal/loopback"
)

// CrawlerRange is where the search engine's requests come from.
const CrawlerRange = "127.32.0.0/27"

func crawlerAddress() loopback.Client { return loopback.Client{Group: 32, Index: rand.IntN(30)} }

// addresses hands out those of 127.64.0.0/10. It repeats itself after four million.
type addresses struct{ taken atomic.Int64 }

func (a *addresses) fresh() loopback.Client {
	const networks, hosts = 64 * 256, 254
	n := int(a.taken.Add(1) % (networks * hosts))
	// An odd stride visits every network, and this one puts neighbours far apart.
	network := n % networks * 10125 % networks
	host := (n/networks + 97*network) % hosts
	return loopback.Client{Group: byte(64 + network/256), Index: network%256*hosts + host}
}

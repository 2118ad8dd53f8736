package proxy

import (
	"math"
	"time"
)

// Site is what the peers are told of an origin that a fleet scrapes. Their configurations call its methods.
type Site struct {
	Workers, Nodes                           int
	PageTime                                 time.Duration
	SessionCookie, AssetPrefix, CrawlerRange string
}

// perNode is one node's part of so many requests for each worker.
func (s Site) perNode(perWorker float64) int {
	return int(math.Ceil(perWorker * float64(s.Workers) / float64(s.Nodes)))
}

// Seats is a little over the workers, so that none idles while a request is on its way.
func (s Site) Seats() int { return s.perNode(1.125 + float64(2*time.Millisecond)/float64(s.PageTime)) }

// LongestWait in a queue leaves time for a page and its assets.
func (s Site) LongestWait() time.Duration { return 1500*time.Millisecond + s.PageTime/4 }

// Window is long enough to tell a rate.
func (s Site) Window() time.Duration { return max(time.Second, 4*s.PageTime) }

// HalfCapacity is half of the pages that a node can have served in a Window.
func (s Site) HalfCapacity() int { return s.perNode(float64(s.Window()) / float64(s.PageTime) / 2) }

// Backlog is how many requests may be at the origin, for a page and then its assets to get through in time.
func (s Site) Backlog() int {
	return s.perNode(1.25 + float64(300*time.Millisecond)/float64(s.PageTime))
}

// AgentBacklog is the part of Backlog that one user agent may have.
func (s Site) AgentBacklog() int { return max(1, s.Backlog()*2/3) }

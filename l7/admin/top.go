package admin

import (
	"cmp"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gaissmai/bart"

	"seawall/counters"
	"seawall/l7"
)

const (
	usualTop, longestTop = 20, 500
	// mostQuietSuspects caps, for each state, the clients that only the counter table knows. Those beyond are left out.
	mostQuietSuspects = 2000
)

// Top answers /api/top.
type Top struct {
	By      string      `json:"by"`
	Clients []TopClient `json:"clients"`
	// Total is more than the list holds if that was cut short.
	Total int `json:"total"`
	// Requests and UpstreamTime are the sums over all the clients that this node follows.
	Requests     float64 `json:"requests"`
	UpstreamTime float64 `json:"upstream_time"`
	// Suggestion is nil outside an overload, and where no rule fits it.
	Suggestion *Suggestion `json:"suggestion"`
}

// TopClient is one address's recent traffic on this node.
type TopClient struct {
	IP string `json:"ip"`
	// State is as in [Client].
	State string  `json:"state"`
	Score float64 `json:"score"`
	// Requests and Refused are per second. UpstreamTime is in seconds per second, so it counts workers kept busy.
	Requests     float64 `json:"requests"`
	Refused      float64 `json:"refused"`
	UpstreamTime float64 `json:"upstream_time"`
	// BodySize is the mean of the requests that had a body.
	BodySize    int64 `json:"body_size"`
	Connections int64 `json:"connections"`
}

// TopQuery selects and orders clients.
type TopQuery struct {
	by     string
	states []string
	limit  int
}

// ParseTopQuery reads the parameters of /api/top. An empty one has its default; states are separated by commas.
func ParseTopQuery(by, states, limit string) (q TopQuery, err error) {
	known := []string{"normal", "watched", "tightened", "banned", "allowed", "trusted", "denied"}
	q.by = cmp.Or(strings.ReplaceAll(strings.ToLower(by), "-", "_"), "refused")
	if !slices.Contains([]string{"refused", "requests", "upstream_time", "score"}, q.by) {
		return q, problemf(http.StatusBadRequest, "by: %q: want refused, requests, upstream_time or score", by)
	}
	q.states = strings.Fields(strings.ReplaceAll(strings.ToLower(states), ",", " "))
	for _, state := range q.states {
		if !slices.Contains(known, state) {
			return q, problemf(http.StatusBadRequest, "state: %q: want one or more of %s", state, strings.Join(known, ", "))
		}
	}
	q.limit, err = strconv.Atoi(cmp.Or(limit, strconv.Itoa(usualTop)))
	if err != nil || q.limit < 1 || q.limit > longestTop {
		return q, problemf(http.StatusBadRequest, "limit: %q: want a number from 1 to %d", limit, longestTop)
	}
	return q, nil
}

func (q TopQuery) measure(c l7.Client) float64 {
	switch q.by {
	case "refused":
		return c.Refused
	case "upstream_time":
		return c.UpstreamTime.Seconds()
	}
	return c.Requests
}

func (s *Server) top(c call) (any, error) {
	if len(c.query.Peek("group")) > 0 {
		return s.groups(c)
	}
	q, err := ParseTopQuery(string(c.query.Peek("by")), string(c.query.Peek("state")), string(c.query.Peek("limit")))
	if err != nil {
		return nil, err
	}
	risks := s.riskStates(c.State)
	clients := risks.stopBanned(s.options.Proxy.Clients())
	top := Top{By: q.by, Clients: []TopClient{}, Total: len(clients), Suggestion: s.suggestion()}
	for _, client := range clients {
		top.Requests += client.Requests
		top.UpstreamTime += client.UpstreamTime.Seconds()
	}
	top.Requests, top.UpstreamTime = hundredths(top.Requests), thousandths(top.UpstreamTime)
	slices.SortFunc(clients, func(a, b l7.Client) int {
		return cmp.Or(cmp.Compare(q.measure(b), q.measure(a)), cmp.Compare(b.Requests, a.Requests), a.Addr.Compare(b.Addr))
	})
	if len(q.states) == 0 && q.by != "score" {
		for _, client := range clients[:min(len(clients), q.limit)] {
			top.Clients = append(top.Clients, risks.describe(client))
		}
		return top, nil
	}
	for _, client := range clients {
		top.Clients = append(top.Clients, risks.describe(client))
	}
	top.Clients = slices.DeleteFunc(append(top.Clients, risks.quietSuspects(clients)...),
		func(client TopClient) bool { return len(q.states) > 0 && !slices.Contains(q.states, client.State) })
	if q.by == "score" {
		slices.SortStableFunc(top.Clients, func(a, b TopClient) int { return cmp.Compare(b.Score, a.Score) })
	}
	top.Total = len(top.Clients)
	top.Clients = top.Clients[:min(top.Total, q.limit)]
	return top, nil
}

// riskStates tells the states of many clients at one moment.
type riskStates struct {
	*State
	score  *counters.Score
	banned *bart.Lite
	now    counters.Instant
}

func (s *Server) riskStates(state *State) riskStates {
	banned := new(bart.Lite)
	for _, ban := range s.options.Changes.InForce().Bans {
		banned.Insert(ban.Prefix)
	}
	return riskStates{state, s.score(state), banned, s.options.Table.Now()}
}

func (s riskStates) keyOf(addr netip.Addr) counters.Key {
	return counters.AddrKey(addr, s.InForce.IPv6Prefix)
}

// stopBanned takes the fading rates from the clients that a ban has silenced.
func (s riskStates) stopBanned(clients []l7.Client) []l7.Client {
	for i, c := range clients {
		if c.Silent < 2*time.Second || s.InForce.Allow.Contains(c.Addr) {
			continue
		}
		if _, isBanned := s.score.Banned(s.keyOf(c.Addr), s.now); isBanned || s.banned.Contains(c.Addr) {
			clients[i] = l7.Client{Addr: c.Addr, Silent: c.Silent}
		}
	}
	return clients
}

func (s riskStates) describe(c l7.Client) TopClient {
	known := s.score.Explain(s.keyOf(c.Addr), s.now)
	state := s.stateOf(c.Addr, known.BannedFor > 0 || s.banned.Contains(c.Addr), known.State.String())
	return TopClient{
		IP: formatClients(rangeOf(c.Addr, s.InForce.IPv6Prefix)), State: state, Score: hundredths(known.Score),
		Requests: hundredths(c.Requests), Refused: hundredths(c.Refused), UpstreamTime: thousandths(c.UpstreamTime.Seconds()),
		BodySize: c.BodySize, Connections: known.Connections,
	}
}

// quietSuspects finds the clients that have a score but finish no request, as a slow attack does, highest score
// first. It reads the whole table.
func (s riskStates) quietSuspects(busy []l7.Client) (quiet []TopClient) {
	seen, taken := make(map[counters.Key]bool, len(busy)), map[counters.State]int{}
	for _, client := range busy {
		seen[s.keyOf(client.Addr)] = true
	}
	for key, state := range s.score.Suspects(s.now) {
		if addr, isAddr := key.Addr(); isAddr && !seen[key] && taken[state] < mostQuietSuspects {
			seen[key] = true
			taken[state]++
			quiet = append(quiet, s.describe(l7.Client{Addr: addr}))
		}
	}
	slices.SortFunc(quiet, func(a, b TopClient) int { return cmp.Or(cmp.Compare(b.Score, a.Score), strings.Compare(a.IP, b.IP)) })
	return quiet
}

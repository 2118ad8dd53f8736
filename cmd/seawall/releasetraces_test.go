package main

import (
	"crypto/sha256"
	encoding "encoding/binary"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"seawall/l7/admin"
)

// These clients leave traces under the pinned policy.
const (
	regularClient visitor = "127.0.10.1"
	offender      visitor = "127.0.11.1"
	bannedForEver visitor = "127.0.12.1"
	bannedForADay visitor = "127.0.13.1"
	unbanned      visitor = "127.0.14.1"
	allowedClient visitor = "127.0.15.1"
)

// The regular client spends so much of each limit that counts.
const tracedQuota, tracedSpent = 5, 3

var (
	limitsByAddress = []string{"sliding", "fixed", "bucket", "interval"}
	limitsByName    = []string{"account", "visitor"}
)

// issuedCookies are each a name, = and a value.
type issuedCookies struct{ Visitor, Pass string }

func (c issuedCookies) spend(addr, limit string) func() reply {
	return func() reply {
		return regularClient.send(addr, "GET", "/"+limit, "", "X-Account", "acme", "Cookie", c.Visitor)
	}
}

func cookieIn(t *testing.T, r reply, name string) string {
	t.Helper()
	for _, cookie := range (&http.Response{Header: r.header}).Cookies() {
		if cookie.Name == name {
			return name + "=" + cookie.Value
		}
	}
	t.Fatalf("no cookie %s in %d %v", name, r.status, r.header)
	return ""
}

// solveAsReleased is the solver that the release's manual gave to clients.
func solveAsReleased(puzzle string) string {
	bits := must(strconv.Atoi(strings.Split(puzzle, ".")[1]))
	message := append(make([]byte, 8), puzzle...)
	var nonces []string
	for nonce := uint32(0); len(nonces) < 32; nonce++ {
		encoding.BigEndian.PutUint32(message, uint32(len(nonces)))
		encoding.BigEndian.PutUint32(message[4:], nonce)
		if sum := sha256.Sum256(message); encoding.BigEndian.Uint32(sum[:])>>(32-bits) == 0 {
			nonces = append(nonces, fmt.Sprint(nonce))
		}
	}
	return puzzle + ":" + strings.Join(nonces, ",")
}

// leaveTraces has a proxy store some of everything. The functions below find it again in another.
func leaveTraces(t *testing.T, p *process) issuedCookies {
	t.Helper()
	page := regularClient.at(p, "/guarded", "Accept", "text/html")()
	page.want(t, 403)
	solved := regularClient.send(p.addr, "HEAD", "/guarded", "", "Seawall-Solution", solveAsReleased(page.header.Get("Seawall-Challenge")))
	cookies := issuedCookies{
		Pass:    cookieIn(t, solved, "seawall_pass"),
		Visitor: cookieIn(t, regularClient.at(p, "/visitor")(), "seawall_visitor"),
	}
	for _, limit := range slices.Concat(limitsByAddress, limitsByName) {
		requests := tracedSpent
		if limit == "visitor" {
			requests-- // the request that got the cookie was counted under it
		}
		for range requests {
			cookies.spend(p.addr, limit)().want(t, 200)
		}
	}
	offender.earnBan(p)

	o := p.operator()
	o.call("POST", "/api/credits/paid/acme", `{"add":5}`).want(t, 200)
	cookies.spend(p.addr, "paid")().want(t, 200)
	o.call("POST", "/api/bans", fmt.Sprintf(`{"ip":"%s/24"}`, bannedForEver)).want(t, 200)
	o.call("POST", "/api/bans", fmt.Sprintf(`{"ip":%q,"duration":"1d"}`, bannedForADay)).want(t, 200)
	o.call("POST", "/api/bans", fmt.Sprintf(`{"ip":%q}`, unbanned)).want(t, 200)
	o.call("DELETE", "/api/bans/"+string(unbanned), "").want(t, 200)
	o.call("POST", "/api/allows", fmt.Sprintf(`{"ip":%q}`, allowedClient)).want(t, 200)
	o.call("PUT", "/api/limits/overridden", `{"rate":"3/day"}`).want(t, 200)
	o.call("PUT", "/api/dry-run", `{"on":false}`).want(t, 200)
	return cookies
}

// wantChangesInForce includes the automatic ban. It waits, since changes may be on their way through Redis.
func wantChangesInForce(t *testing.T, p *process) {
	t.Helper()
	o := p.operator()
	eventually(t, "the live changes and the bans", func() bool {
		status := o.status()
		return status.DryRunOverride != nil && !status.DryRun && status.Bans == 3
	})
	for _, banned := range []visitor{offender, bannedForEver, bannedForADay} {
		banned.get(p.addr).want(t, reset)
	}
	unbanned.get(p.addr).want(t, 200)
	admits(t, tracedQuota, allowedClient.at(p, "/fixed")).want(t, 200)
	admits(t, 3, unbanned.at(p, "/overridden")).want(t, 429)
}

func wantCounts(t *testing.T, addr string, cookies issuedCookies, limits []string) {
	t.Helper()
	for _, limit := range limits {
		admits(t, tracedQuota-tracedSpent, cookies.spend(addr, limit)).want(t, 429, `"limit":"`+limit+`"`)
	}
}

// wantCountsFromRedis allows for limits that are not strict: a node hears of such a count once it reports its own.
func wantCountsFromRedis(t *testing.T, p *process, cookies issuedCookies) {
	t.Helper()
	wantCounts(t, p.addr, cookies, limitsByName)
	for _, limit := range limitsByAddress {
		spend := cookies.spend(p.addr, limit)
		spend().want(t, 200)
		eventually(t, "the cluster's count of "+limit, func() bool {
			uses := ask[admin.Client](p.operator(), "/api/clients/"+string(regularClient)).Limits
			return slices.ContainsFunc(uses, func(use admin.LimitUse) bool { return use.Name == limit && use.Used == tracedSpent+1 })
		})
		admits(t, tracedQuota-tracedSpent-1, spend).want(t, 429, `"limit":"`+limit+`"`)
	}
}

func wantBalances(t *testing.T, p *process) {
	t.Helper()
	const initial, added, cost = 4, 5, 2
	const left = initial + added - cost
	if balance := p.operator().balance("acme"); balance != left {
		t.Errorf("the balance is %d, want %d", balance, left)
	}
	admits(t, left/cost, regularClient.at(p, "/paid", "X-Account", "acme")).want(t, 429, `"reason":"credits"`)
}

func wantPassAccepted(t *testing.T, addr string, cookies issuedCookies) {
	t.Helper()
	regularClient.send(addr, "GET", "/guarded", "").want(t, 403)
	regularClient.send(addr, "GET", "/guarded", "", "Cookie", cookies.Pass).want(t, 200)
}

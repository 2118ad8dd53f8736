package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestTheShieldIsSwitchedLive(t *testing.T) {
	t.Parallel()
	upstream, state := says(t, "hello"), t.TempDir()
	hasSecret := func() bool { _, err := os.Stat(filepath.Join(state, secretFile)); return err == nil }
	p := start(t, upstream, "--state-dir", state)
	o := p.operator()
	if s := o.status(); s.Shield || s.ShieldOverride != nil || hasSecret() {
		t.Fatalf("at first the shield is %v, its override %v, and the secret made: %v", s.Shield, s.ShieldOverride, hasSecret())
	}
	wantParts(t, o.metrics(), "\nseawall_shield 0\n")
	o.run("shield up", 2, "want on or off")
	o.call("PUT", "/api/shield", `{}`).want(t, 400, "on is missing")
	local.send(o.addr, "PUT", "/api/shield", `{"on":true}`).want(t, 401)

	o.run("shield on --for 1h", 0, "the shield is on until")
	p.await(`live change in force.*shield on.*until`)
	o.run("status", 0, "shield on until")
	wantParts(t, o.metrics(), "\nseawall_shield 1\n")
	alice.get(p.addr).want(t, 200, "hello")
	if !hasSecret() {
		t.Error("the shield has no secret to sign with")
	}
	p.kill()

	p = start(t, upstream, "--state-dir", state, "--dry-run")
	o = p.operator()
	if s := o.status(); !s.Shield || time.Until(s.ShieldOverride.Until) < 50*time.Minute {
		t.Fatalf("after a restart the shield is %v, and its override %v", s.Shield, s.ShieldOverride)
	}
	o.run("shield on", 0, "only counts what it would do")
	o.run("shield --remove", 0, "follows the settings, and is off")
	if o.status().Shield {
		t.Error("the shield outlived its override")
	}
}

func TestALoweredShieldComesBack(t *testing.T) {
	t.Parallel()
	p := start(t, says(t, "hello"), "--shield")
	o := p.operator()
	o.run("shield off", 0, "the shield is off")
	o.run("status", 0, "shield off until it is undone")
	if o.status().Shield {
		t.Error("the flag beat the override")
	}
	o.call("PUT", "/api/shield", `{"on":false,"duration":"200ms"}`).want(t, 200)
	p.await(`live change ended.*shield`)
	if s := o.status(); !s.Shield || s.ShieldOverride != nil {
		t.Errorf("the shield is %v, and its override %v", s.Shield, s.ShieldOverride)
	}
}

func TestTheShieldReachesEveryNode(t *testing.T) {
	t.Parallel()
	const policy = "listen: 127.0.0.1:0"
	args := []string{"--upstream", says(t, "hello"), "--redis", "redis://" + startRedis(t).addr}
	a, b := startWithPolicy(t, policy, args...), startWithPolicy(t, policy, args...)
	awaitNodes(t, a, b)
	if b.operator().isWarned("another secret") {
		t.Error("nodes that sign nothing warn of their secrets")
	}
	a.operator().run("shield on", 0)
	b.await(`live change in force.*shield on`)
	for _, p := range []*configured{a, b, startWithPolicy(t, policy, args...)} {
		o := p.operator()
		eventually(t, "the shield, and the warning of secrets", func() bool { return o.status().Shield && o.isWarned("another secret") })
	}
	b.operator().call("DELETE", "/api/shield", "").want(t, 200)
	o := a.operator()
	eventually(t, "the end of both", func() bool { return !o.status().Shield && !o.isWarned("another secret") })
}

func TestEveryRankHasItsMetricsFromTheStart(t *testing.T) {
	t.Parallel()
	o := start(t, says(t, "hello")).operator()
	status, metrics := o.status(), o.metrics()
	for _, rank := range []string{"member", "returning", "crawler", "stranger"} {
		for outcome := range strings.FieldsSeq("served waited challenged refused would_serve would_wait would_challenge would_refuse") {
			wantParts(t, metrics, "seawall_rank_"+outcome+`_total{rank="`+rank+`"} 0`)
		}
		_, isCounted := status.Ranks[rank]
		if _, isDryCounted := status.DryRunRanks[rank]; !isCounted || !isDryCounted {
			t.Errorf("the status lacks the rank %s", rank)
		}
	}
}

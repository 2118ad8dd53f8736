package configs

import (
	"regexp"
	"testing"

	"seawall/l7/policy"
)

func TestTheShieldIsAFlagAVariableAndAKey(t *testing.T) {
	terms := func(c *Config) [2]bool { return [2]bool{c.Policy.Shield, c.Policy.NoShieldCookie} }
	same(t, "default", terms(load(t, upstream)), [2]bool{false, false})
	same(t, "flag", terms(load(t, upstream+"--shield")), [2]bool{true, false})
	same(t, "flags", terms(load(t, upstream+"--shield --shield-cookie off")), [2]bool{true, true})
	same(t, "variables", terms(load(t, "SEAWALL_SHIELD=on SEAWALL_SHIELD_COOKIE=OFF "+upstream)), [2]bool{true, true})
	same(t, "keys", terms(loadFile(t, "shield: true\nshield_cookie: off")), [2]bool{true, true})
	wantError(t, newLoader(t, upstream+"--shield-cookie never").Load(keep(new(*Config))), "--shield-cookie", "on or off")
}

func TestOnlyAnUnsetChallengeFollowsTheShield(t *testing.T) {
	for flags, want := range map[string][2]policy.Challenge{
		"":                   {policy.ChallengeOff, policy.ChallengeAuto},
		"--challenge off":    {policy.ChallengeOff, policy.ChallengeOff},
		"--challenge always": {policy.ChallengeAlways, policy.ChallengeAlways},
	} {
		p := load(t, upstream+flags).Policy
		without := p.ChallengeOn(&p.Default)
		p.Shield = true // as the live switch does
		same(t, flags, [2]policy.Challenge{without, p.ChallengeOn(&p.Default)}, want)
		same(t, "streams of an upstream without seats", p.Pools["default"].Streams, 240)
	}
}

func TestCheckShowsWhatTheShieldTurnsOn(t *testing.T) {
	for flags, want := range map[string]string{
		"":                                  `(?s)upstream_concurrency +off .*\nchallenge +off .*\ndefault +off `,
		"--shield":                          `(?s)upstream_concurrency +auto .*\nchallenge +auto .*\ndefault +auto `,
		"--shield --upstream-concurrency 8": `(?s)upstream_concurrency +8 .*\nchallenge +auto .*\ndefault +8 `,
	} {
		if got := load(t, upstream+flags).String(); !regexp.MustCompile(want).MatchString(got) {
			t.Errorf("%s: want %s in:\n%s", flags, want, got)
		}
	}
}

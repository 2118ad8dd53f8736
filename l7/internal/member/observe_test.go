package member

import (
	"fmt"
	"strings"
	"testing"

	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

func TestTheHeaderIsAlwaysRemoved(t *testing.T) {
	s := newSite(t)
	for _, status := range []int{103, 200, 500} {
		reply := s.response(status, "x-signed-in: ann", "Server: app", "X-SIGNED-IN:")
		s.table.Observe(s.rules, nil, s.request("GET", "a=b"), reply, s.now)
		same(t, "fields", string(reply.AppendExcept(nil, wire.PerHop)), "Server: app\r\n")
	}
	same(t, "slots without a session cookie", len(s.table.confirmed.slots), 0)
}

func TestTheHeaderNamesTheAccount(t *testing.T) {
	s := newSite(t)
	s.rules = NewRules(&policy.Members{Cookies: []string{"sid"}, Header: "X-Signed-In"})
	s.want("sid=a", Unconfirmed, unchecked)
	accounts := map[any]bool{}
	for i, value := range []string{"ann", "ann", "ben", "1", "1", "TRUE", "yes", "on"} {
		cookie := fmt.Sprint("sid=", i)
		s.reply("GET", cookie, 200, "X-Signed-In: "+value)
		accounts[s.want(cookie, Confirmed, unchecked).Account] = true
	}
	same(t, "accounts", len(accounts), 7)
	for i, value := range []string{"", "0", "False", "no", "off"} {
		cookie := fmt.Sprint("sid=", i)
		s.reply("GET", cookie, 200, "X-Signed-In: "+value)
		s.want(cookie, SignedOut, unchecked)
	}
}

func TestJunkBesideACredentialIsNotConfirmed(t *testing.T) {
	s := newSite(t)
	s.reply("GET", "sid=good; sid2=junk", 200, "X-Signed-In: 1", "Set-Cookie: sid2=junk")
	s.want("sid2=junk", Unconfirmed, checked)
	s.table.Observe(s.rules, []byte(s.host), s.request("GET", "sid=junk", "Authorization: Basic YTpi"), s.response(200, "X-Signed-In: 1"), s.now)
	s.want("sid=junk", Unconfirmed, checked)

	s.signIn("sid=good")
	s.wait(confirmedFor - 1)
	s.reply("GET", "sid=more; sid=good", 200, "X-Signed-In: 1")
	s.wait(1)
	s.want("sid=good", Confirmed, unchecked)
	s.want("sid=more", Unconfirmed, checked)
}

func TestACookieThatChangesStaysOneClient(t *testing.T) {
	s := newSite(t)
	s.reply("POST", "", 302, "Set-Cookie: sid=0; HttpOnly", "Set-Cookie: sid.sig=x", "X-Signed-In: 1")
	account := s.want("sid=0", Confirmed, unchecked).Account
	same(t, "account of the second cookie", s.lookup("sid.sig=x").Account, account)
	for i := range 50 {
		s.reply("GET", fmt.Sprint("sid=", i), 200, "X-Signed-In: 1", fmt.Sprint("Set-Cookie: sid=", i+1))
		same(t, "old value", s.lookup(fmt.Sprint("sid=", i)).State, Unconfirmed)
		same(t, "account", s.want(fmt.Sprint("sid=", i+1), Confirmed, unchecked).Account, account)
	}
}

func TestWhatASetCookieDoes(t *testing.T) {
	for lines, want := range map[string]State{
		"sid=":              Unconfirmed,
		`sid=""`:            Unconfirmed,
		"sid=b":             Unconfirmed,
		"sid=a; max-age=0":  Unconfirmed,
		"sid=a; Max-Age=-1": Unconfirmed,
		"sid=a; Expires=Thu, 01 Jan 1970 00:00:00 GMT":             Unconfirmed,
		"sid=a; expires=Sat, 28-Feb-2026 00:00:00 GMT":             Unconfirmed,
		"sid=a; Expires=Mon, 01 Jan 2035 00:00:00 GMT":             Confirmed,
		"sid=a; Expires=Thu, 01 Jan 1970 00:00:00 GMT; Max-Age=60": Confirmed,
		"sid=a; Path=/":      Confirmed,
		"sid=|sid=a":         Confirmed,
		"sid2=|theme=; a=b;": Confirmed,
	} {
		s := newSite(t)
		s.signIn("sid=a")
		s.reply("GET", "sid=a", 200, strings.Split("Set-Cookie: "+strings.ReplaceAll(lines, "|", "|set-cookie: "), "|")...)
		got := s.lookup("sid=a")
		same(t, lines, got.State, want)
		same(t, lines+" brings a check", got.Check != nil, want != Confirmed)
	}
	s := newSite(t)
	s.signIn("sid=a")
	s.reply("POST", "sid=a", 302, "X-Signed-In: ann", "Set-Cookie: sid=deleted; Max-Age=0")
	s.want("sid=a", Unconfirmed, checked)
	s.want("sid=deleted", Unconfirmed, checked)
}

func TestASignOutOnTheServerIsNoticed(t *testing.T) {
	for method, status := range map[string]int{"POST": 302, "GET": 401} {
		s := newSite(t)
		s.signIn("sid=a")
		s.reply(method, "sid=a", status)
		s.wait(minRecheck - 1)
		s.want("sid=a", Confirmed, unchecked)
		s.wait(1)
		s.answer(s.want("sid=a", Confirmed, checked).Check, 302, "")
		s.want("sid=a", SignedOut, unchecked)
	}
}

func TestASignInIsCheckedUnderPressure(t *testing.T) {
	s := newSite(t)
	s.answer(s.lookup("sid=kept").Check, 302, "")
	s.pressure = true
	s.reply("GET", "sid=kept", 200)
	s.want("sid=kept", SignedOut, unchecked)
	s.reply("POST", "sid=kept", 302)
	s.signIn("sid=kept")
	s.reply("POST", "", 302, "Set-Cookie: sid=new")
	s.signIn("sid=new")
}

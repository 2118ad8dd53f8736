package member

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"seawall/l7/policy"
)

func TestAValueIsCheckedOnceAndAlone(t *testing.T) {
	s := newSite(t)
	s.want("theme=dark; sid=; sid2", NoCookie, unchecked)
	check := s.want("theme=dark; sid=good; lang=en", Unconfirmed, checked).Check
	same(t, "check", check.Host+check.Target+" "+check.Cookie, "app.example/account sid=good")
	s.want("sid=good", Unconfirmed, unchecked)
	s.answer(check, 204, "")
	account := s.want("sid=good", Confirmed, unchecked).Account
	for _, cookies := range []string{"sid=junk; sid=good", "sid=good; sid2=junk", `sid="good"`, "sid = %67ood"} {
		same(t, cookies, s.want(cookies, Confirmed, unchecked).Account, account)
	}
	s.want("sid=1; sid=2; sid=3; sid=4; sid=good", Unconfirmed, checked)
	s.want("sid=junk", Unconfirmed, checked)
	if s.signIn("sid=other") == account {
		t.Error("two sessions are one account")
	}
}

func TestASessionCountsOnlyOnItsHost(t *testing.T) {
	s := newSite(t)
	account := s.signIn("sid=a")
	s.host = "APP.example.:8443"
	s.want("sid=a", Confirmed, unchecked)
	s.host = "other.example"
	same(t, "account of one session on two hosts", s.signIn("sid=a"), account)
}

func TestWhatAnAnswerDecides(t *testing.T) {
	for status, want := range map[int]State{
		200: Confirmed, 299: Confirmed, 302: SignedOut, 401: SignedOut, 404: SignedOut, 0: Unconfirmed, 429: Unconfirmed, 503: Unconfirmed,
	} {
		s := newSite(t)
		s.answer(s.lookup("sid=a").Check, status, "")
		s.want("sid=a", want, unchecked)
		s.wait(retryAfter)
		s.want("sid=a", want, want == Unconfirmed)
	}
	s := newSite(t)
	s.answer(s.lookup("sid=a").Check, 200, "No")
	s.want("sid=a", SignedOut, unchecked)
	s.wait(signedOutFor)
	s.want("sid=a", Unconfirmed, checked)
}

func TestALostCheckIsMadeAgain(t *testing.T) {
	s := newSite(t)
	lost := s.lookup("sid=a").Check
	s.wait(checkLease)
	again := s.want("sid=a", Unconfirmed, checked).Check
	s.answer(lost, 401, "")
	s.answer(again, 200, "")
	s.want("sid=a", Confirmed, unchecked)
}

func TestConfirmationIsBounded(t *testing.T) {
	s := newSite(t)
	s.signIn("sid=a")
	s.wait(recheckAfter)
	s.pressure = true
	s.answer(s.want("sid=a", Confirmed, checked).Check, 200, "")
	s.wait(confirmedFor - 1)
	s.answer(s.want("sid=a", Confirmed, checked).Check, 503, "")
	s.wait(1)
	s.want("sid=a", Unconfirmed, unchecked)
}

func TestInventedValuesKeepToTheirBudget(t *testing.T) {
	for _, c := range []struct {
		pressure, answered bool
		repeats, want      int
	}{
		{false, true, 1, 20 + 10*10}, {true, true, 1, 0}, {true, true, 2, 200 + 50*10}, {false, false, 2, maxOpenChecks},
	} {
		s := newSite(t)
		s.signIn("sid=member")
		s.wait(recheckAfter)
		s.pressure = c.pressure
		checks := 0
		for i := range 5001 {
			for range c.repeats {
				check := s.lookup(fmt.Sprint("sid=", i)).Check
				if check != nil {
					checks++
				}
				if check != nil && c.answered {
					s.answer(check, 401, "")
				}
			}
			s.wait(2 * time.Millisecond)
		}
		same(t, fmt.Sprintf("checks with %+v", c), checks, c.want)
		s.want("sid=member", Confirmed, checked)
	}
}

func TestACheckThatTakesAnybodyConfirmsNobody(t *testing.T) {
	s := newSite(t)
	const value = "sid=0a1b2c3d-4e5f-6071-8293-a4b5c6d7e8f9"
	probe := s.table.Checked(s.lookup(value).Check, 200, "", s.now)
	if probe.Cookie == value || len(probe.Cookie) != len(value) || !strings.HasPrefix(probe.Cookie, "sid=") {
		t.Fatalf("the invented cookie is %q", probe.Cookie)
	}
	s.want(value, Unconfirmed, unchecked)
	open := s.lookup("sid=b").Check
	same(t, "check after the probe", s.table.Checked(probe, 200, "", s.now), nil)
	same(t, "check after a later 200", s.table.Checked(open, 200, "", s.now), nil)
	s.want(value, Unconfirmed, unchecked)
	s.want("sid=b", Unconfirmed, unchecked)
	if warning := s.table.Warning(s.rules, s.now); !strings.Contains(warning, `/account on "app.example"`) {
		t.Errorf("the warning is %q", warning)
	}
	same(t, "warning for a new target", s.table.Warning(NewRules(&policy.Members{Check: "/me"}), s.now), "")

	s.host = "other.example"
	s.signIn(value)
	same(t, "check on a sound site", s.table.Checked(s.lookup("sid=c").Check, 200, "", s.now), nil)
	s.want("sid=c", Confirmed, unchecked)

	s.host = "app.example"
	s.wait(laxFor)
	s.signIn(value)
	same(t, "warning once mended", s.table.Warning(s.rules, s.now), "")
}

func TestAReplyBeatsAnOlderCheck(t *testing.T) {
	s := newSite(t)
	check := s.lookup("sid=a").Check
	s.reply("POST", "sid=a", 302)
	s.answer(check, 401, "")
	s.answer(s.want("sid=a", Unconfirmed, checked).Check, 200, "")

	s.wait(recheckAfter)
	check = s.want("sid=a", Confirmed, checked).Check
	s.reply("GET", "sid=a", 302, "Set-Cookie: sid=; Path=/")
	s.answer(check, 200, "")
	s.want("sid=a", Unconfirmed, checked)
}

package member

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"seawall/counters"
	"seawall/l7/internal/wire"
)

func TestNobodyPushesOthersOut(t *testing.T) {
	s := newSite(t)
	s.signIn("sid=member")
	s.table.lock()
	greedy := counters.TextKey([]byte("greedy"))
	for i := range 2 * maxSessions {
		s.wait(time.Microsecond)
		key := counters.TextKey(fmt.Append(nil, i))
		s.table.confirm(key, greedy, greedy, s.now)
		s.table.signOut(key.Join(key), s.now)
		s.table.seen.note(key)
	}
	s.table.mu.Unlock()
	s.want("sid=member", Confirmed, unchecked)
	same(t, "sessions", len(s.table.Save(s.now))/recordSize, 1+maxPerAccount)
}

func TestAFullTableKeepsTheNewest(t *testing.T) {
	table := newSessions()
	keyOf := func(i int) counters.Key { return counters.TextKey(fmt.Append(nil, i)) }
	const count = 2 * maxSessions
	for i := range count {
		table.add(keyOf(i), session{account: keyOf(i / 3)}, start.Add(time.Duration(1+i)), start)
	}
	for i := count - 1000; i < count; i++ {
		if found := table.find(keyOf(i), start); found == nil || found.value.account != keyOf(i/3) {
			t.Fatalf("session %d is %v", i, found)
		}
	}
}

func TestSavedSessions(t *testing.T) {
	s := newSite(t)
	same(t, "size when empty", len(s.table.Save(s.now)), 0)
	account := s.signIn("sid=a-secret-value")
	s.lookup("sid=unknown")
	saved := s.table.Save(s.now)
	same(t, "size", len(saved), len(savedHeader)+recordSize)
	same(t, "holds the value", bytes.Contains(saved, []byte("secret")), false)
	load := func(saved []byte, now counters.Instant) error {
		s.table, s.now = new(Table), now
		return s.table.Load(saved, now)
	}
	same(t, "error", load(saved, start.Add(time.Minute)), nil)
	same(t, "account", s.want("sid=a-secret-value", Confirmed, unchecked).Account, account)
	same(t, "error", load(saved, start.Add(recheckAfter)), nil)
	s.want("sid=a-secret-value", Confirmed, checked)
	same(t, "error", load(saved, start.Add(-24*time.Hour)), nil)
	s.wait(confirmedFor)
	s.want("sid=a-secret-value", Unconfirmed, checked)
	for _, damaged := range [][]byte{saved[:len(saved)-1], bytes.Replace(saved, []byte(" 1\n"), []byte(" 2\n"), 1)} {
		same(t, "is refused", load(damaged, start) != nil, true)
		s.want("sid=a-secret-value", Unconfirmed, checked)
	}
}

func TestTheUsualRequestAllocatesNothing(t *testing.T) {
	s := newSite(t)
	s.signIn("sid=a")
	s.lookup("sid=pending")
	host, plain, signed := []byte(s.host), s.response(200, "Set-Cookie: theme=dark"), s.response(200, "X-Signed-In: ann")
	for _, cookies := range []string{"a=b", "sid=pending", "sid=a", "sid=" + strings.Repeat("%41", 1000) + "; sid=a"} {
		request := s.request("POST", cookies)
		same(t, cookies[:3], testing.AllocsPerRun(50, func() {
			s.table.Lookup(s.rules, host, request, true, s.now)
			s.table.Observe(s.rules, host, request, plain, s.now)
			s.table.Observe(s.rules, host, request, signed, s.now)
		}), 0)
	}
}

func TestLoopsShareATable(t *testing.T) {
	table := new(Table)
	var loops sync.WaitGroup
	for loop := range 4 {
		loops.Go(func() {
			s := newSite(t)
			s.table = table
			for i := range 100 {
				cookie := fmt.Sprint("sid=", loop, "-", i)
				if check := s.lookup(cookie).Check; check != nil {
					s.answer(check, 200, "")
				}
				s.reply("GET", cookie, 200, "X-Signed-In: 1")
			}
			table.Save(s.now)
		})
	}
	loops.Wait()
	same(t, "sessions", len(table.Save(start))/recordSize, 400)
}

// model is the manual's rules for values that come alone, and whose checks are answered at once.
type model map[string]*modelSession

type modelSession struct{ confirmedUntil, signedOutUntil, dueAt, checkedAt counters.Instant }

func (m *modelSession) confirm(now counters.Instant) {
	if m.confirmedUntil <= now {
		m.checkedAt = 0
	}
	m.confirmedUntil, m.signedOutUntil, m.dueAt = now.Add(time.Hour), 0, now.Add(10*time.Minute)
}

func (m *modelSession) signOut(now counters.Instant) {
	*m = modelSession{signedOutUntil: now.Add(5 * time.Minute)}
}

func (m *modelSession) lookup(now counters.Instant) (State, bool) {
	switch {
	case m.confirmedUntil > now:
		return Confirmed, now >= m.dueAt
	case m.signedOutUntil > now:
		return SignedOut, unchecked
	}
	return Unconfirmed, checked
}

func TestAgainstAModel(t *testing.T) {
	for seed := range uint64(20) {
		random, s, sessions := rand.New(rand.NewPCG(seed, 0)), newSite(t), model{}
		for range 2000 {
			s.wait(time.Second << random.IntN(9))
			s.host = fmt.Sprint("host", random.IntN(2))
			cookie := fmt.Sprint("sid=", random.IntN(3))
			if sessions[s.host+cookie] == nil {
				sessions[s.host+cookie] = new(modelSession)
			}
			step(random, s, cookie, sessions[s.host+cookie])
		}
	}
}

func step(random *rand.Rand, s *site, cookie string, m *modelSession) {
	state, hasCheck := m.lookup(s.now)
	if check := s.want(cookie, state, hasCheck).Check; check != nil {
		status := []int{200, 200, 403, 500}[random.IntN(4)]
		s.answer(check, status, "")
		switch status {
		case 200:
			m.confirm(s.now)
		case 403:
			m.signOut(s.now)
		}
		m.checkedAt = s.now
	}
	switch random.IntN(12) {
	case 0:
		s.reply("GET", cookie, 200, "X-Signed-In: ann")
		m.confirm(s.now)
	case 1:
		s.reply("GET", cookie, 200, "X-Signed-In: 0")
		m.signOut(s.now)
	case 2:
		s.reply("GET", cookie, 200, "Set-Cookie: sid=")
		m.confirmedUntil = 0
	case 3:
		s.reply("POST", cookie, 200)
		m.signedOutUntil, m.dueAt = 0, min(m.dueAt, m.checkedAt.Add(10*time.Second))
	default:
		s.reply("GET", cookie, 200, "Set-Cookie: "+cookie)
	}
}

func FuzzCookies(f *testing.F) {
	f.Add("a=b; sid=x", "sid=y; Max-Age=0")
	f.Add(`sid="%zz%4"; sid2 = +;;=`, `sid={"a":1}; Expires=never`)
	s := newSite(f)
	f.Fuzz(func(t *testing.T, sent, set string) {
		if !wire.IsFieldValue([]byte(sent + set)) {
			return
		}
		s.t = t
		s.wait(confirmedFor)
		want := ""
		for pair := range strings.SplitSeq(sent, ";") {
			name, value, _ := strings.Cut(pair, "=")
			name, value = strings.Trim(name, " \t"), strings.Trim(value, " \t")
			if want == "" && strings.HasPrefix(name, "sid") && value != "" && value != `""` {
				want = name + "=" + value
			}
		}
		if want == "" {
			s.want(sent, NoCookie, unchecked)
		} else {
			same(t, "cookie", s.want(sent, Unconfirmed, checked).Check.Cookie, want)
		}
		s.reply("POST", sent, 200, "Set-Cookie: "+set)
		same(t, "confirmed without the upstream's word", s.lookup(sent+";"+set).State == Confirmed, false)
	})
}

func FuzzLoad(f *testing.F) {
	s := newSite(f)
	s.signIn("sid=a")
	f.Add(s.table.Save(start))
	f.Fuzz(func(t *testing.T, saved []byte) {
		table := new(Table)
		err := table.Load(saved, start)
		if again := table.Save(start); len(again) > len(saved) || err != nil && again != nil {
			t.Errorf("%d bytes became %d, with the error %v", len(saved), len(again), err)
		}
		same(t, "size after an hour", len(table.Save(start.Add(confirmedFor))), 0)
	})
}

func BenchmarkLookup(b *testing.B) {
	s := newSite(b)
	s.signIn("sid=0123456789abcdef")
	host, request := []byte(s.host), s.request("GET", "lang=en; sid=0123456789abcdef; theme=dark")
	for b.Loop() {
		s.table.Lookup(s.rules, host, request, false, s.now)
	}
}

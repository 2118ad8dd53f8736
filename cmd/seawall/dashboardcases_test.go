package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"seawall/l7/admin"
	"seawall/l7/browsertest"
)

func openDashboard(t *testing.T, o operator) page {
	p := page{browsertest.Start(t), t}
	p.Call("Page.addScriptToEvaluateOnNewDocument", map[string]any{"source": `{ const now = Date.now; Date.now = () => now() + 7200e3; }`})
	p.Call("Page.navigate", map[string]any{"url": "http://" + o.addr + "/#token=" + o.token})
	p.shows("#pressure", "requests/s pass")
	t.Cleanup(func() {
		if i := slices.IndexFunc(p.Events, func(event string) bool { return strings.Contains(event, "Runtime.exceptionThrown") }); i >= 0 {
			t.Errorf("the browser reports %s", p.Events[i])
		}
	})
	return p
}

func (p page) press(key string, code int, text string) {
	p.Call("Input.dispatchKeyEvent", map[string]any{"type": "keyDown", "key": key, "text": text, "windowsVirtualKeyCode": code})
}

// keepSending makes a request at intervals until the result is called.
func keepSending(t *testing.T, every time.Duration, send func(n int)) (stop func()) {
	done := make(chan struct{})
	var senders sync.WaitGroup
	senders.Go(func() {
		for n, ticks := 0, time.Tick(every); ; n++ {
			select {
			case <-done:
				return
			case <-ticks:
				senders.Go(func() { send(n) })
			}
		}
	})
	stop = sync.OnceFunc(func() { close(done); senders.Wait() })
	t.Cleanup(stop)
	return stop
}

func TestAFleetIsNamedAndStoppedFromTheDashboardOrATerminal(t *testing.T) {
	t.Parallel()
	const markup = `Harvester <img src=x> '$(false)'`
	upstream, _ := forum(t)
	proxy := startWithPolicy(t, forumPolicy(t, upstream), "--upstream-concurrency", "1")
	o := proxy.operator()
	p := openDashboard(t, o)
	o.awaitMember(proxy.addr)
	for i := range 260 {
		visitor(fmt.Sprintf("127.3.0.%d", 1+i%200)).send(proxy.addr, "GET", "/account", "", asReader...)
		time.Sleep(10 * time.Millisecond) // so that the calm has a rate
	}
	keepSending(t, 500*time.Millisecond, func(int) { alice.get(proxy.addr, asMember...) })
	bot := func(n int) reply {
		return visitor(fmt.Sprintf("127.4.%d.%d", n%250, 1+n/250%250)).send(proxy.addr, "GET", fmt.Sprintf("/r/blame/%07x/a.c", 0xabc0000+n), "", "User-Agent", markup)
	}
	keepSending(t, 10*time.Millisecond, func(n int) { bot(n) })

	p.shows("#verdict", "A fleet is overloading the site "+markup+", asking for /r/blame/*")
	p.shows("#pressure", "overloaded")
	p.shows("#people", "Members")
	proxy.await(`suggested="seawall rule deny --cohort \w{8} --rank stranger --for 1h"`)
	p.click("#verdict [data-action=rule]")
	p.shows("#change-preview", "Strangers")
	p.click("#confirm")
	p.shows("#rules", "deny --cohort")
	bot(1).want(t, 403)
	alice.get(proxy.addr, asMember...).want(t, 200)
	p.shows("#cause", "A fleet, which is being refused")
	p.awaits(`document.images.length + ' images'`, "0 images")

	p.click("#rules [data-action=unrule]")
	p.click("#confirm")
	p.shows("#rules", "None")
	var command []string
	eventually(t, "a command", func() bool {
		command = regexp.MustCompile(`(?m)^  seawall (rule .*)`).FindStringSubmatch(o.run("top", 0))
		return command != nil
	})
	if status, out := finishProgram(t, "sh", nil, "-c", binary+" "+command[1]); status != 0 || !strings.Contains(out, "is in force") {
		t.Fatalf("%s: %s", command[1], out)
	}
	bot(2).want(t, 403)

	// A rule from a group, which hits members.
	p.click(`[data-action=group][data-subject=rank]`)
	p.click(`#groups [data-action=rule][data-subject*=member]`)
	p.shows("#change-preview", "real people are among them")
	p.click("#confirm")
	p.shows("#verdict", "Real people are being refused")
	p.click("#verdict [data-action=unrule]")
	p.click("#confirm")
	eventually(t, "the undo", func() bool { return alice.get(proxy.addr, asMember...).status == 200 })

	p.click("#switch button")
	p.click("#confirm")
	p.shows("#node", "shield off")
	p.click("#switch button")
	p.click("#confirm")
	p.shows("#node", "shield on")
	if s := o.status(); s.ShieldOverride != nil {
		t.Errorf("an override is left: %+v", s.ShieldOverride)
	}
}

func TestTheHeadlineFitsTheCause(t *testing.T) {
	t.Parallel()
	upstream := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer upstream.Close()
	proxy := start(t, upstream.Listener.Addr().String())
	o := proxy.operator()
	p := openDashboard(t, o)
	keepSending(t, 300*time.Millisecond, func(int) { alice.get(proxy.addr) })

	o.run("limit ip 1/m", 0)
	p.shows("#verdict", "Real people are being refused Requests per address was changed from 100/s to 1/m")
	p.click("#verdict [data-action=restore]")
	p.click("#confirm")
	p.shows("#verdict", "All is calm")

	for range 150 {
		fmt.Fprint(bob.connect(t, proxy.addr), "GET / HTTP/1.1\r\n")
	}
	p.shows("#verdict", string(bob)+" holds 150 connections")
	p.click("#verdict [data-action=client]")
	p.shows("#client", "stalling It holds 150 connections")
	p.click("#client [data-action=close]")

	upstream.Close()
	p.shows("#verdict", "Show the upstreams")
	p.shows("#upstreams", "down")

	proxy.signal(syscall.SIGSTOP)
	p.shows("#verdict", "The proxy does not answer The figures below are old. Trying again each second. (no reply yet)")
	proxy.signal(syscall.SIGCONT)
	p.shows("#verdict", "upstream")
	p.Evaluate(`window.points = () => document.querySelector('#connections path').getAttribute('d').split('L').length; window.drawn = points()`)
	proxy.kill()
	start(t, says(t, "hello"), "--admin", o.addr, "--state-dir", o.state)
	p.shows("#warnings", "The proxy restarted")
	p.awaits(`'kept: ' + (points() > drawn)`, "kept: true")
}

func TestDialogsShowAndKeepWhatIsInForce(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	certificate, key := certify("app.example")
	certificate, key = writeFile(t, filepath.Join(dir, "cert.pem"), certificate), writeFile(t, filepath.Join(dir, "key.pem"), key)
	proxy := startWithPolicy(t, fmt.Sprintf("listeners: ['127.0.0.1:0', {addr: '127.0.0.2:0', tls: [{cert: %s, key: %s}]}]\nsites: [{hosts: ['*'], upstream: %s}]",
		certificate, key, says(t, "hello")), "--rate", "30/h")
	o := proxy.operator()
	p := openDashboard(t, o)
	p.shows("#sites", "*")
	p.shows("#certificates", "app.example")
	const value = `'is ' + document.querySelector('[name=duration]').value + '.'`
	untilOf := func(ip string) time.Time {
		bans := ask[admin.Ranges](o, "/api/bans").Bans
		return bans[slices.IndexFunc(bans, func(r admin.Range) bool { return r.IP == ip })].Until
	}

	// Any duration, and a new ban is in sight.
	for i := range 4 {
		o.run(fmt.Sprint("allow 127.7.0.", i), 0)
	}
	o.run("ban 127.6.0.0/16", 0)
	p.shows("#ranges", "127.6.0.0/16")
	p.click(`.tabs [data-action=ban]`)
	p.Evaluate(`document.querySelector('#change [name=ip]').value = '127.8.0.1'`)
	p.enter("[name=duration]", "37m")
	p.shows("#ranges tbody tr:first-child", "127.8.0.1 banned 37 min left")

	// What is in force is shown, and kept.
	until := untilOf("127.8.0.1")
	p.click("#ranges " + control("ban", "127.8.0.1"))
	p.awaits(value, "is 37m.")
	p.click("#confirm")
	p.shows("#ranges", "banned")
	p.click(`.tabs [data-action=ban]`)
	p.enter("#change [name=ip]", "127.6.0.0/16")
	p.shows("#toast", "127.6.0.0/16 is banned")
	if again := untilOf("127.8.0.1"); again.Sub(until).Abs() > 5*time.Second || !untilOf("127.6.0.0/16").IsZero() {
		t.Errorf("the bans last until %v, in place of %v, and until %v", again, until, untilOf("127.6.0.0/16"))
	}
	o.run("limit ip 40/h --for 3d", 0)
	p.shows("#limits", "in place of")
	p.click(control("limit", "ip"))
	p.awaits(value, "is 3d.")
	p.click("#cancel")

	// The step that changes the state.
	p.enter("#lookup input", "127.6.0.9")
	p.click("#client [data-action=unban]")
	p.shows("#change", "Unban 127.6.0.0/16 127.6.0.9 is blocked as part of this range")
	p.click("#cancel")
	o.run("unban 127.6.0.9", 0, "127.6.0.9 is still blocked", "seawall unban 127.6.0.0/16")
	p.click(`.tabs [data-action=ban]`)
	p.enter("#change [name=ip]", "127.7.0.1")
	p.shows("#toast", "127.7.0.1 is still served")
	p.click("#toast " + control("disallow", "127.7.0.1"))
	p.click("#confirm")
	eventually(t, "the ban", func() bool { return visitor("127.7.0.1").get(proxy.addr).status == reset })

	// The focus stays with its subject when rows change places.
	p.shows("#ranges tbody tr:first-child", "127.7.0.1")
	p.shows("#toast", "127.7.0.1 is no longer allowed")
	p.Evaluate(fmt.Sprintf(`document.querySelector(%q).focus()`, "#ranges "+control("unban", "127.6.0.0/16")))
	o.run("unban 127.7.0.1", 0)
	p.shows("#ranges tbody tr:first-child", "127.6.0.0/16")
	p.press("Enter", 13, "\r")
	p.shows("#change-title", "Unban 127.6.0.0/16")
	p.press("Enter", 13, "\r")
	p.shows("#toast", "127.6.0.0/16 is unbanned")

	// Evidence agrees with the headline, and a ban ends the figures.
	stop := keepSending(t, 20*time.Millisecond, func(int) { alice.get(proxy.addr) })
	o.run("limit ip --remove", 0)
	p.click("#verdict " + control("client", alice))
	p.shows("#client", "limited It sends")
	p.shows("#client", "Requests per address 30 of 30")
	p.click("#client " + control("ban", alice))
	p.click("#confirm")
	p.shows("#top", string(alice)+" banned 0 0")
	stop()

	// A wrong token leaves the good one, and a link's is used and removed.
	p.click("nav [data-action=token]")
	p.enter("[name=token]", "wrong")
	p.shows("#change-error", "the admin token is wrong")
	p.click("#cancel")
	p.awaits(`sessionStorage.token`, o.token)
	p.Evaluate(`sessionStorage.clear(); location.hash = '#token=` + o.token + `'`)
	p.awaits(`sessionStorage.token + ' at ' + location.href + '.'`, o.token+" at http://"+o.addr+"/.")
	p.enter("#lookup input", " ")
	p.shows("#toast", "Type an address")
	p.enter("#lookup input", regexp.MustCompile(`"reference":"(.*)"`).FindStringSubmatch(admits(t, 30, bob.at(proxy.process, "/a")).body)[1])
	p.shows("#client", "under the limit ip")

	// A slow save cannot be cancelled, and closes no other dialog.
	p.click("#client [data-action=close]")
	p.Evaluate(`{ const real = fetch; window.fetch = (url, o) => o.method === 'GET' ? real(url, o) : new Promise(r => { window.release = r; }).then(() => real(url, o)); }`)
	p.click("#ranges " + control("unban", alice))
	p.click("#confirm")
	p.shows("#cancel:disabled, #confirm", "Cancel,Saving…")
	p.Evaluate(`document.getElementById('change').close()`)
	p.click(`.tabs [data-action=allow]`)
	p.Evaluate(`release()`)
	p.shows("#toast", string(alice)+" is unbanned")
	p.shows("#change-title", "Allow")
}

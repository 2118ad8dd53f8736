package main

import (
	"debug/buildinfo"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"seawall/l7/browsertest"
)

// page is the dashboard in a real browser.
type page struct {
	*browsertest.Browser
	t *testing.T
}

// awaits an expression whose value has the text, with runs of spaces as one.
func (p page) awaits(expression, want string) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		got := strings.Join(strings.Fields(p.Evaluate(expression)), " ")
		if strings.Contains(got, want) {
			return
		}
		if time.Now().After(deadline) {
			p.t.Fatalf("%s is %q, want %q", expression, got, want)
		}
	}
}

func (p page) shows(selector, want string) {
	p.t.Helper()
	p.awaits(fmt.Sprintf(`[...document.querySelectorAll(%q)].filter(e => e.checkVisibility()).map(e => e.innerText ?? e.outerHTML).join()`, selector), want)
}

// click waits until the control is there and nothing covers it.
func (p page) click(selector string) {
	p.t.Helper()
	p.awaits(fmt.Sprintf(`{
		const control = document.querySelector(%q);
		control.scrollIntoView({block: 'center'});
		const box = control.getBoundingClientRect();
		control.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2)) && !control.disabled && (control.click(), 'clicked')
	}`, selector), "clicked")
}

func (p page) enter(selector, text string) {
	p.t.Helper()
	p.Evaluate(fmt.Sprintf(`{ const field = document.querySelector(%q); field.focus(); field.select(); }`, selector))
	p.Call("Input.insertText", map[string]any{"text": text})
	p.Call("Input.dispatchKeyEvent", map[string]any{"type": "keyDown", "key": "Enter", "text": "\r", "windowsVirtualKeyCode": 13})
}

func control(action string, subject visitor) string {
	return fmt.Sprintf(`[data-action=%s][data-subject="%s"]`, action, subject)
}

func TestDashboard(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror=document.title='owned'>`
	redis := startRedis(t)
	proxy := start(t, says(t, "hello"), "--rate", "20/h", "--admin-host", "app.example", "--redis", "redis://"+redis.addr, "--upstream-concurrency", "4")
	o := proxy.operator()
	_, port, _ := net.SplitHostPort(o.addr)
	home := "http://app.example:" + port + "/"
	p := page{browsertest.Start(t), t}
	p.Call("Page.navigate", map[string]any{"url": home})
	p.shows("#node", "Redis healthy, 1 node")
	p.shows("footer", "Traffic and scores are this node's")

	bob.send(proxy.addr, "POST", "/"+url.PathEscape(markup), noise(3000), "User-Agent", markup).want(t, 200)
	for range 60 {
		alice.get(proxy.addr, "User-Agent", markup)
	}
	p.shows("#verdict", "Ban "+string(alice))
	p.shows("#top tbody tr:first-child", string(alice))
	p.shows("#traffic .legend", "rate")
	p.shows("#sizes rect", "1 up to 4 KiB")
	p.shows("#sizes .legend", "requests1")
	p.shows("#plot circle", string(bob))
	p.shows("#limits", "20/h")
	p.shows("#groups", markup)

	p.click("#top " + control("ban", alice))
	p.enter("[name=token]", "wrong")
	p.shows("#change-error", "the admin token is wrong")
	p.enter("[name=token]", o.token)
	p.shows("#ranges", string(alice)+" banned")
	alice.get(proxy.addr).want(t, reset)

	p.click("#ranges " + control("unban", alice))
	p.click("#confirm")
	p.shows("#ranges", "None")
	alice.get(proxy.addr).want(t, 429)

	p.click("#top " + control("client", alice))
	p.shows("#client", "20 of 20")
	p.click("#client " + control("allow", alice))
	p.click("#confirm")
	p.shows("#ranges", string(alice)+" allowed")
	alice.get(proxy.addr).want(t, 200)

	p.click(control("limit", "ip"))
	p.enter("[name=rate]", markup)
	p.shows("#change-error", "<img src=x")
	p.enter("[name=rate]", "1/h")
	p.shows("#limits", "in place of 20/h")
	bob.get(proxy.addr).want(t, 200)
	bob.get(proxy.addr).want(t, 429)

	const carol visitor = "127.0.3.1"
	for range 5 {
		conn := carol.connect(t, proxy.addr)
		fmt.Fprint(conn, markup+"\r\n\r\n")
		_, _ = conn.Read(make([]byte, 1)) // the 400
	}
	p.enter("#lookup input", string(carol))
	p.shows("#client", "Malformed requests")
	p.click("#client [data-action=close]")
	p.enter("#lookup input", markup)
	p.shows("#toast", "<img src=x")
	p.awaits(`document.images.length + ' images'`, "0 images")

	p.Call("Emulation.setDeviceMetricsOverride", map[string]any{"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false})
	p.awaits(`'overflows: ' + [document.documentElement, ...document.querySelectorAll('.scroll')].filter(e => e.scrollWidth > e.clientWidth).map(e => e.id || 'page') + '.'`, "overflows: .")
	for scheme, color := range map[string]string{"dark": "rgb(14, 20, 25)", "light": "rgb(243, 245, 247)"} {
		p.Call("Emulation.setEmulatedMedia", map[string]any{"features": []any{map[string]string{"name": "prefers-color-scheme", "value": scheme}}})
		p.awaits(`getComputedStyle(document.body).backgroundColor`, color)
	}

	checkTheHint(p)

	redis.kill()
	p.shows("#warnings", "Redis is down")
	proxy.kill()
	p.shows("#verdict", "The proxy does not answer")
	wantParts(t, strings.Join(p.Events, ""), `"Network.requestWillBeSent"`, `"Runtime.executionContextCreated"`, `"Log.entryAdded"`)
	for _, event := range p.Events {
		isElsewhere := strings.Contains(event, `"Network.requestWillBeSent"`) && !strings.Contains(event, `"url":"`+home) && !strings.Contains(event, `"url":"data:`)
		if isElsewhere || strings.Contains(event, "Runtime.exceptionThrown") || strings.Contains(event, `"source":"security"`) {
			t.Errorf("the browser reports %s", event)
		}
	}
}

// checkTheHint feeds the page's own code over an hour of readings, in place of waiting for them.
func checkTheHint(p page) {
	var source string
	for _, name := range []string{"format.js", "history.js"} {
		source += string(must(os.ReadFile(repository + "/l7/admin/dashboard/" + name)))
	}
	p.awaits(`(() => {`+regexp.MustCompile(`(?m)^import .*|^export `).ReplaceAllString(source, "")+`
		const samples = new Samples(), hinted = [];
		for (let second = 0; second <= 40; second++) {
			const passed = 100 * second;
			const limits = { steady: { passed, refused: 20 * second }, burst: { passed, refused: second < 25 ? 0 : 9000 }, low: { passed, refused: second } };
			samples.add({ time: second, refused: {}, would_refuse: {}, passed: {}, upstream_microseconds: [], queue_microseconds: [] }, 'one run', { limits });
			if (second % 20 === 0) hinted.push(second + ':' + Object.keys(limits).filter(name => samples.isSteadilyHigh(name)));
		}
		for (let second = 41; second <= 4000; second++) {
			samples.add({ time: second, refused: {}, would_refuse: {}, passed: { '2xx': second % 2000 }, upstream_microseconds: [], queue_microseconds: [] }, 'run ' + Math.floor(second / 2000));
		}
		const isSteady = samples.all.every(s => !s.rates || s.rates.passed === 1);
		return hinted.join(' ') + '. ' + (4000 - samples.all[0].time) + ' s in ' + samples.all.length + ' points, steady: ' + isSteady;
	})()`, "0: 20: 40:steady. 3600 s in 469 points, steady: true")
}

func TestDashboardFromBeyondLoopbackHoldsNoData(t *testing.T) {
	t.Parallel()
	o := start(t, says(t, "hello")).operator()
	forwarded := []string{"X-Forwarded-For", "203.0.113.7"}
	if locked := local.get(o.addr, forwarded...); locked.status != 401 || locked.body != local.get(o.addr).body {
		t.Errorf("got %d, or another page than the bare one", locked.status)
	}
	for _, path := range []string{"/metrics", "/api/top", "/api/traffic", "/api/top?group=path", "/api/tail", "/api/rules", "/api/history", "/api/sites"} {
		local.send(o.addr, "GET", path, "", forwarded...).want(t, 401)
	}
	local.get(o.addr, "Host", "evil.example").want(t, 403)
}

func TestTheBrowserDriverIsNotInTheBinary(t *testing.T) {
	for _, module := range must(buildinfo.ReadFile(binary)).Deps {
		if strings.Contains(module.Path, "chromedp") {
			t.Errorf("the binary holds %s", module.Path)
		}
	}
}

package l7_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"seawall/l7"
	"seawall/netedge"
)

func TestTrafficIsCountedAndLogged(t *testing.T) {
	var lines lockedBuffer
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), func(s *setup) { s.accessLog, s.Default.Rate = &lines, perMinute(1) })
	client := s.queue("127.0.0.2", "POST /a\"b?key=secret HTTP/1.1\r\nHost: a\r\nUser-Agent: x\"}\r\nContent-Length: 3\r\n\r\nabc")
	upstream := origin.accept()
	upstream.head()
	s.advance(59 * time.Second)
	upstream.send("HTTP/1.1 404 No\r\nConnection: close\r\nContent-Length: 2\r\n\r\nno")
	client.reply().is(t, 404)
	for range 3 {
		s.advance(30 * time.Second)
		client.send(get)
		s.advance(30 * time.Second)
		origin.next("/").send(closingReply)
		client.reply().is(t, 200)
	}
	s.reload(func(s *setup) { s.Default.MaxBody = 1 })
	client.ask(post("ab")).is(t, 413)

	traffic := s.proxy.Traffic()
	if traffic.Passed[2] != 3 || traffic.Passed[4] != 1 || traffic.GoodRefused != 1 || traffic.BodySize.Sum != 5 || traffic.UpstreamTime.Counts[26] != 1 {
		t.Errorf("%+v", traffic)
	}
	if clients := s.proxy.Clients(); len(clients) != 1 || clients[0].Addr.String() != "127.0.0.2" || clients[0].Refused == 0 {
		t.Errorf("%+v", clients)
	}

	s.until("the log is written", func(netedge.Census) bool { return strings.Contains(lines.String(), `"reason":"size"`) })
	var first map[string]any
	must(t, json.NewDecoder(strings.NewReader(lines.String())).Decode(&first))
	for key, want := range map[string]any{
		"client": "127.0.0.2", "path": `/a"b`, "user_agent": `x"}`, "status": 404.0, "request_size": 3.0, "reply_size": 2.0, "upstream_ms": 59001.0,
	} {
		if first[key] != want {
			t.Errorf("%s is %v", key, first[key])
		}
	}
}

func TestUnobservedTrafficIsOnlyLogged(t *testing.T) {
	var lines lockedBuffer
	origin := newRawOrigin(t)
	s := newSite(t, origin.address(), func(s *setup) { s.accessLog, s.unobserved = &lines, true })
	client := s.queue("127.0.0.2", post("abc"))
	origin.next("/").send(closingReply)
	client.reply().is(t, 200)
	s.until("the log is written", func(netedge.Census) bool { return strings.Contains(lines.String(), `"status":200`) })
	if traffic, clients := s.proxy.Traffic(), s.proxy.Clients(); traffic != (l7.Traffic{}) || len(clients) > 0 {
		t.Errorf("counted %+v of %+v", traffic, clients)
	}
}

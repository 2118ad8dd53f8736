package routing

import (
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"seawall/l7/internal/wire"
	"seawall/l7/policy"
)

// parse takes "METHOD TARGET", and any lines after it.
func parse(text string) (*Subject, error) {
	line, fields, _ := strings.Cut(text, "\n")
	if !strings.Contains(fields, "Host:") {
		fields += "\nHost: app.test"
	}
	head := line + " HTTP/1.1\r\n" + strings.ReplaceAll(strings.TrimSpace(fields), "\n", "\r\n") + "\r\n\r\n"
	request := new(wire.Request)
	_, err := new(wire.Parser).Request(request, []byte(head))
	return &Subject{Request: request}, err
}

func paths(patterns ...string) policy.Match { return policy.Match{Paths: patterns} }

var sample = []policy.Route{
	{Name: "health", Match: paths("/health", "/static/*"), Exempt: true},
	{Name: "probe", Match: policy.Match{Paths: []string{"/do"}, Query: map[string][]string{"op": {"ping"}}}, Exempt: true},
	{Name: "list", Match: policy.Match{Paths: []string{"/do"}, Query: map[string][]string{"op": {"list", "show *"}}}},
	{Name: "drop", Match: policy.Match{Paths: []string{"/do"}, Query: map[string][]string{"op": {"drop"}}}},
	{Name: "login", Match: policy.Match{Paths: []string{"/Login/"}, Methods: []string{"POST"}}},
	{Name: "admin", Match: paths("/admin/*", "/café")},
	{Name: "php", Match: paths("*.php")},
	{Name: "bot", Match: policy.Match{Headers: map[string][]string{"User-Agent": {"*bot*"}}}},
	{Name: "pages", Match: policy.Match{Hosts: []string{"*.Example", "[::1]"}, Methods: []string{"get"}}},
	{Name: "api", Match: paths("/api/*")},
}

func TestRoutes(t *testing.T) {
	router := New(sample)
	var m Match
	for request, want := range map[string]string{
		"GET /":                       "default",
		"OPTIONS *":                   "default",
		"GET http://a.example":        "pages",
		"GET /health?x=/../admin":     "health",
		"GET /HEALTH/":                "health",
		"GET /%68ealth":               "health",
		"GET /static/a%20b/.x/100%25": "default health",
		"GET /static/a%20b/.x/c.d.js": "health",
		"GET /healthy":                "default",
		"POST /login":                 "login",
		"post //LOG%69N//":            "login",
		"GET /login":                  "default",
		"GET /api":                    "api",
		"GET /apix":                   "default",
		"GET /api/@team%2Fpkg;v=1":    "api",
		"GET //api//x":                "api",
		"GET /CAF%C3%89":              "admin",
		"GET /x/y.PHP/":               "php",
		"HEAD /\nHost: A.EXAMPLE.:80": "pages",
		"GET /\nHost: [::1]:80":       "pages",
		"PUT /\nHost: a.example":      "default",
		"GET /\nHost: example":        "default",
		"GET /\nuser-agent: a bot":    "bot",
		"GET /do?x=1&%6fp=show+me":    "list",
		"GET /do?op=ping":             "probe",

		// Read in two ways: never exempt, and held to every route that any reading finds.
		"GET //health":                             "default health",
		"GET /x/../health":                         "default health",
		"GET /static/..%2fadmin/x":                 "admin health default",
		"GET /static/%2e%2e/admin":                 "admin health default",
		"GET /static/%252e%252e/admin":             "default health admin",
		"GET /static/..;/admin":                    "default health admin",
		"GET /static/..\\admin":                    "default health admin",
		"GET /static/%zz":                          "default health",
		"GET /static/%c0%ae":                       "default health",
		"GET /admin/../health":                     "default health admin",
		"GET /admin/../api/x":                      "api admin",
		"GET /admin;x=1/users":                     "default admin",
		"GET /x/../admin//../y":                    "default admin",
		"GET //evil/admin":                         "default admin",
		"GET /x.php%00.png":                        "default php",
		"GET /x.php.":                              "default php",
		"POST /./login":                            "login default",
		"GET /do?op=ping&op=drop":                  "drop probe default",
		"GET /do?op=list&op=drop":                  "list drop default",
		"GET /do?OP=ping":                          "default probe",
		"GET /api/x\nUser_Agent: bot":              "bot api",
		"GET /\nUser-Agent: bot\nUser-Agent: fine": "bot default",
	} {
		parsed, err := parse(request)
		if err != nil || !router.Route(&m, parsed, Thorough) {
			t.Fatalf("%q was not routed: %v", request, err)
		}
		var got []string
		for _, i := range m.Routes {
			got = append(got, append(sample, policy.Route{Name: "default"})[i].Name)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q meets %v, want %s", request, got, want)
		}
		if n := testing.AllocsPerRun(10, func() { router.Route(&m, parsed, Thorough) }); n > 0 {
			t.Errorf("%q allocates %v times", request, n)
		}
	}
}

func TestWorkIsBounded(t *testing.T) {
	for target, want := range map[string]bool{
		`//a/%2f/%2e/%2541/b\c;d/..//../e./%00`:               false,
		"/a%2f;b/../" + strings.Repeat("x", 30<<10):           false,
		"/img/https%3A%2F%2Fa%2Eb%2Fc%2520d%3Fw%3D1;q=80/a.b": true,
		"/a%2f" + strings.Repeat("x", 30<<10):                 true,
	} {
		request, _ := parse("GET " + target)
		if got := New(sample).Route(new(Match), request, Thorough); got != want {
			t.Errorf("%.60q: routed is %v", target, got)
		}
	}
}

func TestSegment(t *testing.T) {
	for n, want := range []string{1: "a", 2: "bc", 3: "", 4: ""} {
		if got := Segment([]byte("/a/bc/"), n); string(got) != want {
			t.Errorf("segment %d is %q", n, got)
		}
	}
}

func TestIndexAgreesWithTryingEachRoute(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		routes := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) policy.Route {
			return policy.Route{Match: policy.Match{
				Paths: rapid.SliceOfN(rapid.StringMatching(`[/*][ab]{1,2}[ab/*]{0,3}`), 0, 2).Draw(t, "paths"),
				Hosts: rapid.SliceOfN(rapid.StringMatching(`\*?[ab]{1,3}\*?`), 1, 2).Draw(t, "hosts"),
			}}
		}), 0, 150).Draw(t, "routes")
		router := New(routes)
		for range 20 {
			request, _ := parse(rapid.StringMatching(`GET (/[ab]{1,3}){1,3}\nHost: [ab]{1,4}`).Draw(t, "request"))
			var m Match
			router.Route(&m, request, Thorough)
			want := slices.IndexFunc(router.matchers, func(r matcher) bool { return r.fit(&m, request, m.Path(request.Request)) == yes })
			if want < 0 {
				want = len(routes)
			}
			if !slices.Equal(m.Routes, []int{want}) {
				t.Fatalf("routes %v, want %d", m.Routes, want)
			}
		}
	})
}

func FuzzPath(f *testing.F) {
	for _, seed := range []string{"/", "/A/b/", "/a/./b/../%2e%2E//c%2f", "/static/..;/admin", "/static/x"} {
		f.Add(seed)
	}
	router := New(sample)
	f.Fuzz(func(t *testing.T, target string) {
		request, err := parse("GET " + target)
		var m Match
		if err != nil || !strings.HasPrefix(target, "/") || strings.ContainsAny(target, "?\n ") || !router.Route(&m, request, Thorough) {
			return
		}
		slow, forks := new(Match).normalize(nil, []byte(target), 0)
		if fast, plain := normalizePlain(nil, []byte(target)); plain && (forks != 0 || string(fast) != string(slow)) {
			t.Fatalf("the quick way gives %q, the full one %q with forks %b", fast, slow, forks)
		}
		decoded, err := url.PathUnescape(target)
		if want := string(appendLower(nil, []byte(strings.TrimSuffix(path.Clean(decoded), "/")+"/"))); err == nil && string(slow) != want {
			t.Fatalf("normalised to %q, want %q", slow, want)
		}
		exempt := m.Routes[0] < len(sample) && sample[m.Routes[0]].Exempt
		if exempt && (err != nil || len(m.Routes) > 1 || path.Clean(decoded) != strings.TrimSuffix(decoded, "/") || strings.ContainsAny(decoded, "\\;%\x00")) {
			t.Fatal("it is exempt")
		}
	})
}

func BenchmarkRoute(b *testing.B) {
	for _, count := range []int{10, 1000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			routes := make([]policy.Route, count)
			for i := range routes {
				routes[i].Match = paths(fmt.Sprintf("/api/v1/thing%d/*", i))
			}
			request, _ := parse(fmt.Sprintf("GET /api/v1/thing%d/12345?x=1", count-1))
			router, m := New(routes), new(Match)
			for b.Loop() {
				router.Route(m, request, Thorough)
			}
		})
	}
}

package groups

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"seawall/l7/internal/recent"
	"seawall/l7/internal/recent/recenttest"
	"seawall/l7/policy"
)

func TestPathsFold(t *testing.T) {
	for path, want := range map[string]string{
		"/":                                       "/",
		"/api/v2/sha256/2fa/cafe":                 "/api/v2/sha256/2fa/cafe",
		"/users/17/edit?token=secret":             "/users/*/edit",
		"/r/commit/3f2a9c1":                       "/r/commit/*",
		"/r/blame/3f2a9c1d0e/main.c":              "/r/blame/*/main.c",
		"/2026/12/30/":                            "/*/",
		"/img/1234.png":                           "/img/*",
		"/t/slow-builds-48213":                    "/t/*",
		"/reset/xKfQzRtBnWmLpYsDvGhJcAeU":         "/reset/*",
		"/wiki/Continuous_integration_tool":       "/wiki/Continuous_integration_tool",
		"/a/b/c/d/e/f/g/h/i/j/k":                  "/a/b/c/d/e/f/g/h/*",
		"/cart;jsessionid=abc":                    "/cart",
		"/o/123e4567-e89b-12d3-a456-426614174000": "/o/*",
	} {
		if got := By("path", []*recent.Request{recenttest.Request(recenttest.Address(1), path)}, nil)[0].Value; got != want {
			t.Errorf("%s folds to %s, want %s", path, got, want)
		}
	}
}

func TestAFolderOfItemsFoldsButForItsBusyOnes(t *testing.T) {
	var sample []*recent.Request
	for i := range 100 {
		title := string(rune('g'+i%10)) + string(rune('g'+i/10))
		for _, path := range []string{"/wiki/" + title + "/history", "/wiki/Main", "/about"} {
			sample = append(sample, recenttest.Request(recenttest.Address(i), path, "User-Agent: reader"))
		}
	}
	var got []string
	for _, g := range By("path", sample, nil) {
		got = append(got, fmt.Sprint(g.Value, " ", g.Count))
	}
	if want := []string{"/about 100", "/wiki/* 100", "/wiki/Main 100"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := Portray(sample, nil).Words; got != "reader, asking for /about and 2 more, from 100 networks" {
		t.Errorf("got %q", got)
	}
}

func FuzzAGroupsMatchSelectsItsRequests(f *testing.F) {
	f.Add("/a/17/b", "Mozilla/5.0 (\xff\xfe; \t)")
	f.Add("/caf\xc3\xa9/x", strings.Repeat("long ", 60))
	f.Add("/", "")
	f.Fuzz(func(t *testing.T, path, agent string) {
		if strings.ContainsAny(path+agent, "\r\n") || recenttest.Subject(recenttest.Address(1), path, "User-Agent: "+agent) == nil {
			return
		}
		sample := []*recent.Request{recenttest.Request(recenttest.Address(1), path, "User-Agent: "+agent)}
		for _, kind := range Kinds() {
			value, match := By(kind, sample, nil)[0].Value, policy.Match{}
			if shown := value + ShownPath(sample[0]) + Portray(sample, nil).Words; Printable(shown) != shown || kind == "path" && strings.Contains(value, "?") {
				t.Fatalf("%q is not fit to be shown", shown)
			}
			// Dot segments and the like make a path mean another.
			isPlain := kind != "path" || strings.HasPrefix(path, "/") && !strings.ContainsAny(path, ".%\\;#") && !strings.Contains(path, "//")
			if Narrow(&match, kind, value) && isPlain && len(recent.Select(sample, match, nil)) != 1 {
				t.Fatalf("the %s %q does not select its request", kind, value)
			}
		}
	})
}

package glob

import (
	"bytes"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func checkAgainstRegexp(t interface{ Fatalf(string, ...any) }, pattern, text string) {
	model := regexp.MustCompile(`(?s)\A` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `\z`)
	p := Compile(pattern)
	got := p.Match([]byte(text))
	if got != model.MatchString(text) {
		t.Fatalf("%q on %q: %v", pattern, text, got)
	}
	if got && (!bytes.HasPrefix([]byte(text), p.Prefix()) || !bytes.HasSuffix([]byte(text), p.Suffix())) {
		t.Fatalf("%q matches %q without its prefix or suffix", pattern, text)
	}
}

func TestAgreesWithRegexp(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.StringMatching(`[ab/*]{0,6}`).Draw(t, "pattern")
		for _, text := range rapid.SliceOfN(rapid.StringMatching(`[ab/]{0,6}`), 20, 20).Draw(t, "texts") {
			checkAgainstRegexp(t, pattern, text)
		}
	})
}

func FuzzMatch(f *testing.F) {
	f.Add("a*a", "a")
	f.Add("/a/*/b*.php", "/a/x/y/b.php")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		if utf8.ValidString(pattern) && utf8.ValidString(text) && len(pattern) < 200 {
			checkAgainstRegexp(t, pattern, text)
		}
	})
}

package policy

import (
	"testing"
	"time"
)

func TestParseDuration(t *testing.T) {
	const wrong, day = 0, 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"1h30m": 90 * time.Minute, "1H 30 min": 90 * time.Minute, "5 mins": 5 * time.Minute, "10 SEC": 10 * time.Second, "1500µs": 1500 * time.Microsecond,
		"1.5d": 36 * time.Hour, "0.001 day": 86400 * time.Millisecond, " 7 Days ": 7 * day, "3650d": 3650 * day,
		"": wrong, "10": wrong, "0d": wrong, "-1d": wrong, "999us": wrong, "1h2d": wrong, "1,5d": wrong, "3651d": wrong, "213504d": wrong,
	} {
		if got, ok := ParseDuration(text); got != want || ok != (want != wrong) {
			t.Errorf("%q: got %v, %v; want %v", text, got, ok, want)
		}
	}
}

func FuzzParseDuration(f *testing.F) {
	f.Add("1h 30min")
	f.Add("1.5 days")
	f.Fuzz(func(t *testing.T, text string) {
		d, ok := ParseDuration(text)
		if again, okAgain := ParseDuration(d.String()); again != d || okAgain != ok {
			t.Errorf("%q is %v, which reads back as %v", text, d, again)
		}
		if plain, err := time.ParseDuration(text); ok && err == nil && plain != d {
			t.Errorf("%q is %v, and to the time package %v", text, d, plain)
		}
	})
}

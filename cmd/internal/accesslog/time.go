package accesslog

import (
	"bytes"
	"strings"
	"time"
)

// Times outside these years are mistakes, and would overflow what is worked out from them.
var (
	earliest = time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)
	latest   = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
)

var (
	// A written time is one of the dates, a clock, and one of the zones. Without a zone it is UTC.
	dateLayouts = []string{"02/Jan/2006:", "2006-01-02T", "2006-01-02 ", "2006/01/02 ", "2006/01/02T", "02/Jan/2006 "}
	zoneLayouts = []string{" Z0700", "Z07:00", "", "Z0700", " Z07:00", "Z07", " Z07", " UTC", " GMT", "UTC", "GMT"}
	// unixUnits gives the unit of a Unix time by its number of digits.
	unixUnits = map[int]string{9: "s", 10: "s", 13: "ms", 16: "us", 19: "ns"}
)

// readTime reads 10/Oct/2026:13:55:36 -0700, RFC 3339 and its looser spellings, and Unix time.
func (p *parser) readTime(e *Entry, text []byte) error {
	var t time.Time
	whole, _, hasFraction := bytes.Cut(text, []byte{'.'})
	if bytes.IndexByte(whole, ':') >= 0 {
		t = p.parseWrittenTime(string(text))
		hasFraction = hasFraction || bytes.IndexByte(whole, ',') >= 0
	} else if unit := unixUnits[len(whole)]; unit != "" {
		// As a float it would lose its last digits. What cannot be read gives 1970, which is too early.
		sinceEpoch, _ := time.ParseDuration(string(text) + unit)
		t, hasFraction = time.Unix(0, int64(sinceEpoch)), hasFraction || unit != "s"
	}
	if t.Before(earliest) || !t.Before(latest) {
		return errTime
	}
	e.Time, e.wholeSeconds = t.UnixNano(), !hasFraction
	return nil
}

// parseWrittenTime tries the layout of the line before first. It returns the zero time if none fits.
func (p *parser) parseWrittenTime(text string) time.Time {
	if t, err := time.ParseInLocation(p.timeLayout, text, time.UTC); err == nil {
		return t
	}
	text = strings.ToUpper(text)
	for _, date := range dateLayouts {
		for _, zone := range zoneLayouts {
			layout := date + time.TimeOnly + zone
			if t, err := time.ParseInLocation(layout, text, time.UTC); err == nil {
				p.timeLayout = layout
				return t
			}
		}
	}
	return time.Time{}
}

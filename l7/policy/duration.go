package policy

import (
	"strings"
	"time"
)

// shortUnits spells units as the time package does, and days as d.
var shortUnits = strings.NewReplacer(" ", "", "sec", "s", "mins", "m", "min", "m", "days", "d", "day", "d")

// ParseDuration reads a time from a millisecond to ten years, such as 500ms, 1h30m, 5 min or 1.5 days, in any
// letter case. Flags, the policy file and the admin port share it.
func ParseDuration(text string) (d time.Duration, ok bool) {
	const longest = 10 * 365 * 24 * time.Hour
	text = shortUnits.Replace(strings.ToLower(text))
	// The time package has no days, so they are read as hours and multiplied.
	factor := time.Duration(1)
	if strings.TrimLeft(text, "0123456789.") == "d" {
		text, factor = strings.TrimSuffix(text, "d")+"h", 24
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 || d > longest/factor || d*factor < time.Millisecond {
		return 0, false
	}
	return d * factor, true
}

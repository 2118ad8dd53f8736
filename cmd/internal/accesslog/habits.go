package accesslog

import (
	"bytes"
	"slices"
	"time"
)

// habits are what one line cannot tell, but a file's first lines can.
type habits struct {
	// unloggedHead is the usual size of the head's fields that the log leaves out.
	unloggedHead int64
	// wholeUnit is the unit of Caddy's durations if all are whole numbers. They are seconds otherwise.
	wholeUnit time.Duration
}

// studyHabits reads the first lines of a file, which it may change.
func studyHabits(sample []byte, lengthField int) (h habits) {
	p := parser{lengthField: lengthField}
	var e Entry
	var rests, wholes []int64
	hasFractions := false
	for line := range bytes.Lines(sample) {
		line = tidy(line)
		if len(line) == 0 || p.parse(&e, line) != nil {
			continue
		}
		if p.hasLength && isBodiless(e.Method) {
			rests = append(rests, p.restOfHead)
		}
		if whole := number(p.caddyDuration); whole > 0 {
			wholes = append(wholes, whole)
		} else if whole < 0 && len(p.caddyDuration) > 0 {
			hasFractions = true
		}
	}
	if len(rests) > 0 {
		slices.Sort(rests)
		h.unloggedHead = rests[len(rests)/2]
	}
	// No request takes under a microsecond, and some take under a second.
	switch {
	case hasFractions:
	case len(wholes) == 0 || slices.Min(wholes) < 1000:
		h.wholeUnit = time.Millisecond
	default:
		h.wholeUnit = time.Nanosecond
	}
	return h
}

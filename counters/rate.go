package counters

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Rate is a count in a period. The zero Rate is off.
type Rate struct {
	Count int64
	Per   time.Duration
}

const (
	day          = 24 * time.Hour
	maxRateCount = 1_000_000_000_000
	maxPeriod    = 31 * day
)

// ParseRate reads 100/s, 10/m, 5/10m, 9/h, 20/day, nginx's 5r/s, and off.
func ParseRate(text string) (Rate, error) {
	wrong := func(cause string) (Rate, error) {
		return Rate{}, fmt.Errorf("%q is not a rate: %s; write it like 100/s, 10/m, 5/10m, 9/h, 20/day or off", text, cause)
	}
	clean := strings.ToLower(strings.TrimSpace(text))
	if clean == "off" {
		return Rate{}, nil
	}
	countText, periodText, found := strings.Cut(clean, "/")
	if !found {
		return wrong("it has no period")
	}
	count, err := strconv.ParseUint(strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(countText), "r")), 10, 63)
	if err != nil || count < 1 || count > maxRateCount {
		return wrong("the count must be a whole number from 1 to 10^12")
	}
	periodText = strings.TrimSpace(periodText)
	unitText := strings.TrimLeft(periodText, "0123456789")
	unit := periodUnits[strings.TrimSpace(unitText)]
	if unit == 0 {
		return wrong("the period must be in whole seconds, minutes, hours or days")
	}
	units := uint64(1)
	if digits := periodText[:len(periodText)-len(unitText)]; digits != "" {
		units, err = strconv.ParseUint(digits, 10, 63)
	}
	if err != nil || units < 1 || units > uint64(maxPeriod/unit) {
		return wrong("the period must be from 1 second to 31 days")
	}
	return Rate{int64(count), time.Duration(units) * unit}, nil
}

var periodUnits = map[string]time.Duration{
	"s": time.Second, "sec": time.Second, "secs": time.Second, "second": time.Second, "seconds": time.Second,
	"m": time.Minute, "min": time.Minute, "mins": time.Minute, "minute": time.Minute, "minutes": time.Minute,
	"h": time.Hour, "hr": time.Hour, "hour": time.Hour, "hours": time.Hour,
	"d": day, "day": day, "days": day,
}

// Off reports whether the rate limits nothing.
func (r Rate) Off() bool { return r.Count <= 0 || r.Per <= 0 }

// String is a spelling that ParseRate reads.
func (r Rate) String() string {
	if r.Off() {
		return "off"
	}
	for _, unit := range []struct {
		length time.Duration
		name   string
	}{{day, "day"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}} {
		switch {
		case r.Per == unit.length:
			return fmt.Sprintf("%d/%s", r.Count, unit.name)
		case r.Per%unit.length == 0:
			return fmt.Sprintf("%d/%d%s", r.Count, r.Per/unit.length, unit.name)
		}
	}
	return fmt.Sprintf("%d/%v", r.Count, r.Per)
}

// Percent is that share of the rate, over a longer period if the count would not be whole: 70% of 5/s is 7/2s.
func (r Rate) Percent(percent int64) Rate {
	if r.Off() || percent <= 0 {
		return Rate{}
	}
	hundredths := r.Count * percent
	for _, times := range []int64{1, 2, 4, 5, 10, 20, 25, 50, 100} {
		if per := r.Per * time.Duration(times); hundredths*times%100 == 0 && per <= maxPeriod {
			return Rate{hundredths * times / 100, per}
		}
	}
	return Rate{ceilDiv(hundredths, 100), r.Per}
}

// interval is the time between two requests at this rate, at least a nanosecond.
func (r Rate) interval() time.Duration { return max(1, r.Per/time.Duration(r.Count)) }

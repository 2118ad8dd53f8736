package accesslog

import (
	"bytes"
	"strings"
	"time"
)

// Times outside these years are mistakes, and would overflow what is worked out from them.
const firstYear, lastYear = 1990, 2099

// parseTime reads 10/Oct/2026:13:55:36 -0700, RFC 3339 and its looser spellings, and Unix time in seconds,
// milliseconds or nanoseconds. Without a zone it is UTC.
func parseTime(text []byte) (nanos int64, wholeSeconds, ok bool) {
	var year, month, day int
	var clock []byte
	switch {
	case len(text) >= 20 && text[2] == '/' && text[6] == '/':
		year, month, day, clock = number(text[7:11]), monthOf(text[3:6]), number(text[:2]), text[12:]
	case len(text) >= 19 && (text[4] == '-' || text[4] == '/') && text[7] == text[4]:
		year, month, day, clock = number(text[:4]), number(text[5:7]), number(text[8:10]), text[11:]
	default:
		return parseUnixTime(text)
	}
	hour, minute, second := number(clock[:2]), number(clock[3:5]), number(clock[6:8])
	fraction, rest := parseFraction(clock[8:])
	zone, ok := parseZone(rest)
	if !ok || year < firstYear || year > lastYear || month < 1 || month > 12 || day < 1 || day > 31 ||
		uint(hour) > 23 || uint(minute) > 59 || uint(second) > 60 || clock[2] != ':' || clock[5] != ':' {
		return 0, false, false
	}
	seconds := daysSinceEpoch(year, month, day)*86400 + hour*3600 + minute*60 + second - zone
	return int64(seconds)*int64(time.Second) + fraction, len(rest) == len(clock[8:]), true
}

// number is -1 for anything but digits.
func number(text []byte) int {
	if n, ok := parseInt(text); ok {
		return int(n)
	}
	return -1
}

func monthOf(name []byte) int {
	lower := [3]byte{name[0] | 0x20, name[1] | 0x20, name[2] | 0x20}
	if at := strings.Index("jan feb mar apr may jun jul aug sep oct nov dec", string(lower[:])); at%4 == 0 {
		return at/4 + 1
	}
	return 0
}

// daysSinceEpoch counts from March, so that a leap day ends its year. From 1901 to 2099 every fourth year has one.
func daysSinceEpoch(year, month, day int) int {
	if month <= 2 {
		year, month = year-1, month+12
	}
	const fromMarch1968 = 671
	return (year-1968)*1461/4 + (153*(month-3)+2)/5 + day - 1 - fromMarch1968
}

// parseFraction returns billionths.
func parseFraction(text []byte) (billionths int64, rest []byte) {
	if len(text) == 0 || text[0] != '.' && text[0] != ',' {
		return 0, text
	}
	text = text[1:]
	for unit := int64(1e8); len(text) > 0 && text[0]-'0' <= 9; unit, text = unit/10, text[1:] {
		billionths += int64(text[0]-'0') * unit
	}
	return billionths, text
}

func parseZone(text []byte) (seconds int, ok bool) {
	if len(text) > 0 && text[0] == ' ' {
		text = text[1:]
	}
	if len(text) == 0 || len(text) == 1 && text[0]|0x20 == 'z' || string(text) == "UTC" || string(text) == "GMT" {
		return 0, true
	}
	var minutes int
	switch {
	case len(text) == 3:
	case len(text) == 5, len(text) == 6 && text[3] == ':':
		minutes = number(text[len(text)-2:])
	default:
		return 0, false
	}
	hours := number(text[1:3])
	if seconds = hours*3600 + minutes*60; text[0] == '-' {
		seconds = -seconds
	}
	return seconds, uint(hours) <= 23 && uint(minutes) <= 59 && (text[0] == '+' || text[0] == '-')
}

func parseUnixTime(text []byte) (nanos int64, wholeSeconds, ok bool) {
	const first, last = 631152000, 4102444800 // firstYear, and the end of lastYear
	whole, _, _ := bytes.Cut(text, []byte{'.'})
	const secondDigits = 10
	var seconds, rest int64
	switch len(whole) {
	case secondDigits - 1, secondDigits:
		nanos, ok = parseDecimal(text, time.Second)
		return nanos, len(whole) == len(text), ok && nanos >= first*1e9 && nanos < last*1e9
	case secondDigits + 3, secondDigits + 6, secondDigits + 9:
		seconds, rest = int64(number(whole[:secondDigits])), int64(number(whole[secondDigits:]))
		for range secondDigits + 9 - len(whole) {
			rest *= 10
		}
	}
	return seconds*1e9 + rest, false, rest >= 0 && seconds >= first && seconds < last
}

// parseDecimal reads an amount of a unit of at most a second, as nanoseconds.
func parseDecimal(text []byte, unit time.Duration) (int64, bool) {
	end := 0
	for end < len(text) && text[end]-'0' <= 9 {
		end++
	}
	whole, ok := parseInt(text[:end])
	fraction, rest := parseFraction(text[end:])
	return whole*int64(unit) + fraction*int64(unit)/1e9, ok && len(rest) == 0 && whole < 1<<32
}

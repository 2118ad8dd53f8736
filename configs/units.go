package configs

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"seawall/counters"
	"seawall/l7/policy"
)

var amountAndUnit = regexp.MustCompile(`^(\d{1,19}(?:\.\d{1,9})?) ?([a-z]*)$`)

// A bare k, m or g is binary, as in nginx.
var sizeUnits = map[string]int64{
	"": 1, "b": 1,
	"k": 1 << 10, "ki": 1 << 10, "kib": 1 << 10, "kb": 1e3,
	"m": 1 << 20, "mi": 1 << 20, "mib": 1 << 20, "mb": 1e6,
	"g": 1 << 30, "gi": 1 << 30, "gib": 1 << 30, "gb": 1e9,
	"t": 1 << 40, "ti": 1 << 40, "tib": 1 << 40, "tb": 1e12,
}

var errSize = errors.New("want a size above zero, such as 512, 2KiB or 10MB")

// parseSize rounds down to whole bytes.
func parseSize(s string) (int64, error) {
	match := amountAndUnit.FindStringSubmatch(strings.ToLower(s))
	if match == nil {
		return 0, errSize
	}
	unit := sizeUnits[match[2]]
	amount, _ := new(big.Rat).SetString(match[1])
	if unit == 1 && strings.Contains(match[1], ".") {
		return 0, errSize // 1.000 may mean a thousand
	}
	amount.Mul(amount, big.NewRat(unit, 1))
	whole := new(big.Int).Quo(amount.Num(), amount.Denom())
	if whole.Sign() <= 0 || whole.BitLen() > 60 {
		return 0, errSize
	}
	return whole.Int64(), nil
}

func formatSize(size int64) string {
	if size == 0 {
		return "off"
	}
	for _, unit := range []string{"TiB", "GiB", "MiB", "KiB", "GB", "MB", "kB"} {
		if bytes := sizeUnits[strings.ToLower(unit)]; size%bytes == 0 {
			return fmt.Sprint(size/bytes, unit)
		}
	}
	return fmt.Sprint(size, "B")
}

func parseByteRate(s string) (int64, error) {
	rate, err := parseSize(strings.TrimSuffix(strings.ToLower(s), "/s"))
	if err != nil {
		return 0, errors.New("want bytes per second, such as 256B/s or 2KiB/s")
	}
	return rate, nil
}

func parseDuration(s string) (time.Duration, error) {
	d, ok := policy.ParseDuration(s)
	if !ok {
		return 0, errors.New("want a time above zero with its unit, such as 500ms, 10s or 2h")
	}
	return d, nil
}

// parseWait reads a time that may be zero. Off waits for ever.
func parseWait(s string) (time.Duration, error) {
	if isOff(s) {
		return math.MaxInt64, nil
	}
	if d, err := time.ParseDuration(s); err == nil && d == 0 {
		return 0, nil
	}
	d, err := parseDuration(s)
	if err != nil {
		return 0, errors.New("want a time with its unit, such as 0s, 30s or 2m, or off")
	}
	return d, nil
}

// parseDelay reads a time for which off is zero.
func parseDelay(s string) (time.Duration, error) {
	if isOff(s) {
		return 0, nil
	}
	return parseWait(s)
}

// wholeNumber reads one from least to most, whose digits may be grouped by _. want is its error.
func wholeNumber[T int | int64](least, most int64, want string) parser[T] {
	return func(s string) (T, error) {
		number, err := strconv.ParseInt(strings.ReplaceAll(s, "_", ""), 10, 64)
		if err != nil || number < least || number > most {
			return 0, errors.New(want)
		}
		return T(number), nil
	}
}

const wantCount = "want a whole number from 1 to 2147483647, such as 100"

var (
	parseCount         = wholeNumber[int64](1, math.MaxInt32, wantCount)
	parseInt           = wholeNumber[int](1, math.MaxInt32, wantCount)
	parseBalance       = wholeNumber[int64](0, 1e12, "want a whole number from 0 to 10^12, such as 100")
	parseChallengeBits = wholeNumber[int](1, policy.MaxChallengeBits, fmt.Sprint("want a number of bits from 1 to ", policy.MaxChallengeBits))

	parseBodyMode  = oneOf("buffer", "stream")
	parseRedirect  = choice(map[string]bool{"https": true})
	parseChallenge = choice(map[string]policy.Challenge{"off": policy.ChallengeOff, "auto": policy.ChallengeAuto, "always": policy.ChallengeAlways})

	parseText       = textThat(func(s string) bool { return s != "" }, "want some text")
	parseHeaderName = textThat(httpguts.ValidHeaderFieldName, "want the name of a header, such as X-Real-IP")
	parseTarget     = textThat(isTarget, "want a path such as /health")
	parseBarePath   = textThat(isBarePath, "want a path without a query or a pattern, such as /ready")
)

// textThat reads any text that fits. want is its error.
func textThat(fits func(string) bool, want string) parser[string] {
	return func(s string) (string, error) {
		if !fits(s) {
			return "", errors.New(want)
		}
		return s, nil
	}
}

// isTarget finds a path, perhaps with a query, as it goes in a request line.
func isTarget(s string) bool {
	return strings.HasPrefix(s, "/") && !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' || r == '#' })
}

func isBarePath(s string) bool { return isTarget(s) && !strings.ContainsAny(s, "?*") }

func parsePrefixLength(s string) (int64, error) {
	return wholeNumber[int64](1, 128, "want a prefix length from 1 to 128, such as 64")(strings.TrimPrefix(s, "/"))
}

func parseRate(s string) (counters.Rate, error) {
	rate, err := counters.ParseRate(s)
	if err != nil || rate.Count <= 0 {
		return counters.Rate{}, errors.New("want a rate above zero, such as 100/s, 10/m, 5/10m or 20/day")
	}
	return rate, nil
}

func parseSwitch(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "on", "true", "yes", "1":
		return true, nil
	case "off", "false", "no", "0":
		return false, nil
	}
	return false, errors.New("want on or off")
}

// oneOf reads one of the words, in any letter case.
func oneOf(words ...string) parser[string] {
	return func(s string) (string, error) {
		if i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(s, word) }); i >= 0 {
			return words[i], nil
		}
		return "", fmt.Errorf("want %s", alternatives(words))
	}
}

func parseClientIPHeader(s string) (string, error) {
	if isOff(s) || strings.EqualFold(s, "none") {
		return "", nil
	}
	return parseHeaderName(s)
}

package configs

import (
	"errors"
	"net/http"
	"strings"

	"seawall/counters"
	"seawall/l7/policy"
)

var (
	algorithms = map[string]counters.Algorithm{
		"sliding_window": counters.SlidingWindow, "fixed_window": counters.FixedWindow,
		"token_bucket": counters.TokenBucket, "leaky_bucket": counters.LeakyBucket,
	}
	refills        = map[string]counters.Algorithm{"greedy": counters.TokenBucket, "interval": counters.IntervalBucket}
	missingKeyWays = map[string]policy.IfMissing{"ip": policy.CountByAddress, "skip": policy.Skip, "refuse": policy.Refuse}
	syncModes      = map[string]counters.SyncMode{"async": counters.Async, "strict": counters.Strict, "local": counters.Local}
	failModes      = map[string]counters.FailMode{"local": counters.FailLocal, "open": counters.FailOpen, "closed": counters.FailClosed}
	normalizations = map[string]policy.Normalize{"digits": policy.Digits, "lowercase": policy.Lowercase}
)

func (b *builder) limit(l *policy.Limit) decoder {
	return func(e entry) error {
		l.Algorithm, l.OnRedisError = counters.SlidingWindow, b.policy.OnRedisError
		var refill counters.Algorithm
		err := fields{
			"rate":           scalar(&l.Rate, orOff(parseRate)),
			"concurrent":     scalar(&l.Concurrent, orOff(parseInt)),
			"algorithm":      scalar(&l.Algorithm, choice(algorithms)),
			"refill":         scalar(&refill, choice(refills)),
			"burst":          scalar(&l.Burst, parseCount),
			"by":             words(&l.By),
			"if_missing":     scalar(&l.IfMissing, choice(missingKeyWays)),
			"anonymous_rate": scalar(&l.AnonymousRate, parseRate),
			"warn_at":        scalar(&l.WarnAt, orOff(parsePercent)),
			"dry_run":        scalar(&l.DryRun, parseSwitch),
			"sync":           scalar(&l.Sync, choice(syncModes)),
			"on_redis_error": scalar(&l.OnRedisError, choice(failModes)),
			"credits":        scalar(&l.Credits, orOff(parseCount)),
			"initial":        scalar(&l.Initial, parseBalance),
			"refund_on":      statuses(&l.RefundOn),
			"reply": func(e entry) error {
				l.Reply = &policy.Reply{Status: http.StatusTooManyRequests}
				return reply(l.Reply)(e)
			},
		}.decode(e)
		switch {
		case err != nil:
			return err
		case !e.has("rate") && !e.has("concurrent") && !e.has("credits"):
			return e.errorf("want rate or concurrent or credits, as in {rate: 10/m}")
		case !e.has("credits") && (e.has("initial") || e.has("refund_on")):
			return e.errorf("initial and refund_on need credits, the cost of one request")
		case l.Credits == 0 && e.has("credits"):
			l.Initial, l.RefundOn = 0, nil
		case e.has("refill") && l.Algorithm != counters.TokenBucket:
			return e.follow([]string{"refill"}).errorf("needs algorithm: token_bucket")
		case e.has("refill"):
			l.Algorithm = refill
		}
		return nil
	}
}

func parsePercent(s string) (int, error) {
	number, hasSign := strings.CutSuffix(s, "%")
	percent, err := parseInt(strings.TrimSpace(number))
	if !hasSign || err != nil || percent > 100 {
		return 0, errors.New("want a share from 1% to 100%, such as 80%")
	}
	return percent, nil
}

func (b *builder) key(k *policy.Key) decoder {
	k.ValuesPerIP = policy.UsualValuesPerIP
	return fields{
		"claim":         scalar(&k.Claim, parseText),
		"field":         scalar(&k.Field, parseText),
		"header":        scalar(&k.Header, parseText),
		"cookie":        scalar(&k.Cookie, parseText),
		"query":         scalar(&k.Query, parseText),
		"path_segment":  scalar(&k.PathSegment, parseInt),
		"first_of":      words(&k.FirstOf),
		"normalize":     scalar(&k.Normalize, orOff(choice(normalizations))),
		"last_digits":   scalar(&k.LastDigits, parseInt),
		"values_per_ip": scalar(&k.ValuesPerIP, orOff(parseInt)),
		"values_file": single(func(texts []text) (err error) {
			k.Listed = true
			b.warnIfEmpty(texts[0])
			k.Digests, err = watchFile(b.files, "digests", texts[0], parseDigests)
			return err
		}),
	}.decode
}

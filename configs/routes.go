package configs

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"seawall/counters"
	"seawall/l7/policy"
)

// terms returns the route, with what derives from the other values.
func (v *values) terms() policy.Route {
	const riskPercentOfRate = 70
	// pageBurst holds a heavy page, or an office that opens the site together.
	const pageBurst = 3000
	route := v.route
	caps := append(slices.Collect(maps.Values(route.MaxBodyByType)), route.MaxBody)
	largestBody := slices.Max(caps)
	if slices.Contains(caps, 0) {
		largestBody = 0
	}
	if !v.rateIsGiven && route.Burst == 0 {
		route.Burst = pageBurst
		if !v.riskRate.isSet {
			route.RiskBurst = pageBurst
		}
	}
	route.StreamBody, route.Burst = v.body == "stream", burstFor(route.Rate, route.Burst)
	route.RiskSize = v.riskSize.or((largestBody + 1) / 2)
	route.RiskRate = v.riskRate.or(route.Rate.Percent(riskPercentOfRate))
	return route
}

// decodeRoute begins from the scope's terms.
func (b *builder) decodeRoute(in *scope, e entry) error {
	own := in.values
	route := &own.route
	route.Name = fmt.Sprint("route-", len(b.policy.Routes)-in.firstRoute+1)
	var limits []string
	keys := b.matchers(&route.Match)
	maps.Copy(keys, fields{
		"name":      scalar(&route.Name, parseText),
		"limits":    several(list(&limits, parseText)),
		"exempt":    scalar(&route.Exempt, parseSwitch),
		"signature": b.signature(&route.Signature),
		"honeypot":  honeypot(&route.Honeypot),
	})
	if err := b.decodeTerms(&own, e, keys); err != nil {
		return err
	}
	if len(e.children) == 0 {
		return e.errorf("want a route, as in {name: login, path: /login, rate: 10/m}")
	}
	if route.Exempt {
		route.Limits = nil
	}
	route.Name, route.Limits = in.nameFor(route.Name, e), slices.Concat(limits, route.Limits)
	b.addRoute(in, &own, e)
	return nil
}

// decodeTerms reads the keys that a site passes on to its routes, and the others given.
func (b *builder) decodeTerms(own *values, e entry, keys fields) error {
	route := &own.route
	if e.has("rate") {
		own.rateIsGiven, route.Burst = true, 0 // the inherited one was chosen for another rate
	}
	if e.has("rate") || e.has("burst") {
		route.OwnRate, route.RateOf = true, ""
	}
	if e.has("upstream") || e.has("redirect") || e.has("reply") {
		route.Redirect, route.Reply = nil, nil
	}
	if e.has("deny") {
		route.AllowFrom = nil
	}
	var allowFrom []addressEntry
	maps.Copy(keys, fields{
		"upstream":         b.upstreamOf(&route.Upstream),
		"upstream_timeout": scalar(&route.UpstreamTimeout, orOff(parseDuration)),
		"max_body":         bodyCaps(&route.MaxBody, &route.MaxBodyByType),
		"body":             scalar(&own.body, parseBodyMode),
		"rate":             scalar(&route.Rate, orOff(parseRate)),
		"burst":            scalar(&route.Burst, parseCount),
		"risk":             own.decodeRisk,

		"long_poll": scalar(&route.LongPoll, parseSwitch),
		"cache":     cache(&route.Cache),
		"challenge": scalar(&route.Challenge, parseChallenge),

		"deny":           scalar(&route.Deny, parseSwitch),
		"allow_from":     several(addresses(&allowFrom)),
		"basic_auth":     b.basicAuth(&route.BasicAuth),
		"failure_status": statuses(&route.FailureStatus),

		"redirect":         redirect(&route.Redirect),
		"reply":            cannedReply(&route.Reply),
		"request_headers":  headers(&route.RequestHeaders),
		"response_headers": headers(&route.ResponseHeaders),
		"strip_prefix":     scalar(&route.StripPrefix, orOff(parseText)),
		"error_pages":      b.errorPages(&route.ErrorPages),
		"compress":         scalar(&route.Compress, parseSwitch),
	})
	err := keys.decode(e)
	if err == nil && e.has("allow_from") {
		route.Deny = true
		route.AllowFrom, err = b.addressSet(allowFrom)
	}
	return err
}

// patterns may be empty, to match a parameter that has no value.
func patterns(field *[]string) decoder {
	return func(e entry) error {
		if len(e.children) == 0 && e.kind != word && e.kind != bareWord {
			return e.errorf(`want a pattern; "*" matches any value`)
		}
		return several(list(field, func(s string) (string, error) { return s, nil }))(e)
	}
}

func bodyCaps(usual *int64, byType *map[string]int64) decoder {
	size := func(field *int64) decoder { return scalar(field, orOff(parseSize)) }
	return func(e entry) error {
		if e.kind != mapping {
			*byType = nil
			return size(usual)(e)
		}
		*byType = map[string]int64{}
		return e.eachPair(func(mediaType string, value entry) error {
			if plainKey(mediaType) == "default" {
				return size(usual)(value)
			} else if !strings.Contains(mediaType, "/") {
				return value.errorf("want a media type such as multipart/form-data or image/*, or default")
			}
			var limit int64
			err := size(&limit)(value)
			(*byType)[mediaType] = limit
			return err
		})
	}
}

func (v *values) decodeRisk(e entry) error {
	if isOff(e.scalar) {
		v.riskSize, v.riskRate = optional[int64]{isSet: true}, optional[counters.Rate]{isSet: true}
		return nil
	} else if e.kind != mapping {
		return e.errorf("want off, or baselines as in {size: 500B, rate: 10/s}")
	}
	return fields{"size": single(maybe(&v.riskSize, orOff(parseSize))), "rate": single(maybe(&v.riskRate, orOff(parseRate)))}.decode(e)
}

func cache(c *policy.Cache) decoder {
	return func(e entry) error {
		if e.kind != mapping {
			on, err := parseSwitch(e.scalar)
			if err != nil {
				return e.errorf("want off, or keys as in {keep_query: [page]}")
			}
			c.Off = !on
			return nil
		}
		c.Off = false
		err := fields{
			"ttl":            scalar(&c.TTL, orOff(parseDuration)),
			"keep_query":     several(list(&c.KeepQuery, parseText)),
			"bypass_cookies": several(list(&c.BypassCookies, parseText)),
			"miss_limit":     scalar(&c.MissLimit, parseText),
		}.decode(e)
		if err != nil || !e.has("keep_query") || c.KeepQuery != nil {
			return err
		} else if keep := e.follow([]string{"keep_query"}); keep.kind == nothing {
			return keep.errorf("the value is missing; [] drops every parameter")
		}
		c.KeepQuery = []string{}
		return nil
	}
}

func honeypot(field **policy.Honeypot) decoder {
	return func(e entry) error {
		trap := &policy.Honeypot{Reply: policy.Reply{Status: http.StatusOK}}
		*field = trap
		return fields{"field": scalar(&trap.Field, parseText), "reply": reply(&trap.Reply)}.require(e, "field")
	}
}

// reply reads a canned answer over the status that it already has.
func reply(r *policy.Reply) decoder {
	body := func(contentType string, read func(entry) ([]byte, error)) decoder {
		return func(e entry) (err error) {
			if r.ContentType != "" {
				return e.errorf("a reply has only one of json, text and html")
			}
			r.ContentType = contentType
			r.Body, err = read(e)
			return err
		}
	}
	asTyped := func(e entry) ([]byte, error) {
		t, err := e.text()
		return []byte(t.value), err
	}
	return fields{
		"status": scalar(&r.Status, parseStatus),
		"json":   body("application/json", func(e entry) ([]byte, error) { return e.appendJSON(nil), nil }),
		"text":   body("text/plain; charset=utf-8", asTyped),
		"html":   body("text/html; charset=utf-8", asTyped),
	}.decode
}

func parseStatus(s string) (int, error) {
	status, err := strconv.Atoi(s)
	if err != nil || status < 200 || status > 599 {
		return 0, errors.New("want a status from 200 to 599")
	}
	return status, nil
}

// parseStatusClass reads one status, or a hundred of them as in 4xx.
func parseStatusClass(s string) ([]int, error) {
	count := 1
	if class, isClass := strings.CutSuffix(strings.ToLower(s), "xx"); isClass {
		s, count = class+"00", 100
	}
	first, err := parseStatus(s)
	if err != nil {
		return nil, errors.New("want a status such as 401, or a class such as 4xx")
	}
	class := make([]int, count)
	for i := range class {
		class[i] = first + i
	}
	return class, nil
}

func statuses(field *[]int) decoder {
	return func(e entry) error {
		var classes [][]int
		err := several(list(&classes, parseStatusClass))(e)
		*field = slices.Concat(classes...)
		return err
	}
}

package addrlist

import (
	"encoding/json"
	"errors"
	"io"
	"net/netip"
	"regexp"
	"strings"
)

var (
	// jsonStart leaves out [2001:db8::1], with which a plain list may begin.
	jsonStart = regexp.MustCompile(`^\s*(\{|\[\s*["{\[\]])`)
	// rangeKey covers ipv4Prefix, ip_prefix, ipv6_prefix, cidr, ip_address and the like.
	rangeKey = regexp.MustCompile(`(?i)^((ip(v[46])?)?[_-]?(prefix|cidr)|ip(v[46])?([_-]?(address|range))?)$`)
	// looseKey may name something else, such as a network whose mask is given apart, so it counts only with a CIDR range.
	looseKey = regexp.MustCompile(`(?i)^(range|subnet|network|netblock|address|address_?prefix|cidr_?block)$`)
	// addressLike tells a damaged entry from the other texts that lists hold, such as the names of regions.
	addressLike = regexp.MustCompile(`^\s*(\d+\.\d+\.|[[:xdigit:]]{4}:[[:xdigit:]]*:)`)
)

// maxDepth is far beyond any published document.
const maxDepth = 32

func isJSON(text string) bool { return jsonStart.MatchString(text) }

// document finds the ranges in JSON of any layout: under a key that names one, or as the items of a list.
type document struct {
	text    string
	decoder *json.Decoder
	ranges  []netip.Prefix
}

func parseJSON(text string) ([]netip.Prefix, error) {
	d := document{text: text, decoder: json.NewDecoder(strings.NewReader(text))}
	d.decoder.UseNumber()
	// Some publishers write a document to a line.
	for rest := text; rest != ""; {
		if err := d.readValue("", false, 0); err != nil {
			return nil, err
		}
		after := text[d.decoder.InputOffset():]
		rest = strings.TrimSpace(after)
		gap := after[:len(after)-len(strings.TrimLeft(after, " \t\r\n"))]
		if rest != "" && (!strings.Contains(gap, "\n") || !isJSON(rest[:min(len(rest), 64)])) {
			return nil, d.fault("there is more after the end of the JSON; begin each document on a new line")
		}
	}
	if len(d.ranges) == 0 {
		return nil, &Error{1, `the JSON holds no ranges; want them as in {"prefixes": [{"ipv4Prefix": "203.0.113.0/24"}]}`}
	}
	return d.ranges, nil
}

func (d *document) fault(problem string) error {
	return &Error{1 + strings.Count(d.text[:d.decoder.InputOffset()], "\n"), problem}
}

func (d *document) next() (json.Token, error) {
	token, err := d.decoder.Token()
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, d.fault("the JSON is cut off")
	case err != nil:
		return nil, d.fault("the JSON is damaged: " + err.Error())
	}
	return token, nil
}

func (d *document) readValue(key string, inList bool, depth int) error {
	token, err := d.next()
	if err != nil {
		return err
	}
	switch value := token.(type) {
	case json.Delim:
		return d.readMembers(value == '[', depth+1)
	case string:
		if rangeKey.MatchString(key) && value != "" || (inList || strings.Contains(value, "/") && looseKey.MatchString(key)) && isEntry(value) {
			return d.add(value)
		}
	}
	return nil
}

func isEntry(item string) bool {
	_, ok := ParseEntry(item)
	return ok || addressLike.MatchString(item)
}

// readMembers reads what a list or an object holds, and its closing bracket.
func (d *document) readMembers(isList bool, depth int) error {
	if depth > maxDepth {
		return d.fault("the JSON is nested too deeply")
	}
	for d.decoder.More() {
		var key string
		if !isList {
			token, err := d.next()
			if err != nil {
				return err
			}
			key, _ = token.(string)
		}
		if err := d.readValue(key, isList, depth); err != nil {
			return err
		}
	}
	_, err := d.next()
	return err
}

func (d *document) add(entry string) error {
	ranges, ok := appendRange(d.ranges, strings.TrimSpace(entry))
	if !ok {
		return d.fault(quote(entry) + ": " + wantEntry)
	}
	d.ranges = ranges
	return nil
}

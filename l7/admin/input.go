package admin

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"seawall/l7/policy"
)

// decode refuses unknown fields: a misspelt duration would make a change last for ever.
func decode(body []byte, into any, example string) error {
	decoder := json.NewDecoder(transform.NewReader(bytes.NewReader(body), unicode.BOMOverride(transform.Nop)))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	var mistyped *json.UnmarshalTypeError
	switch {
	case err == nil:
		_, err = decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil
		}
		err = errors.New("more follows the object")
	case errors.Is(err, io.EOF):
		err = errors.New("the body is empty")
	case errors.As(err, &mistyped):
		err = fmt.Errorf("%s cannot be a JSON %s", strings.TrimSpace("the value "+mistyped.Field), mistyped.Value)
	}
	return problemf(http.StatusBadRequest, "%s; want JSON such as %s", strings.TrimPrefix(err.Error(), "json: "), example)
}

// ParseClients reads an address or a CIDR range. A bare IPv6 address stands for its first ipv6Prefix bits.
func ParseClients(text string, ipv6Prefix int) (netip.Prefix, error) {
	const mappedBits = 96
	text = strings.TrimSpace(text)
	if addr, err := netip.ParseAddr(strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")); err == nil {
		return rangeOf(addr, ipv6Prefix), nil
	}
	clients, err := netip.ParsePrefix(text)
	if err != nil {
		return clients, fmt.Errorf("%q: want an address such as 203.0.113.7 or a range such as 203.0.113.0/24", text)
	}
	if clients.Addr().Is4In6() && clients.Bits() >= mappedBits {
		clients = netip.PrefixFrom(clients.Addr().Unmap(), clients.Bits()-mappedBits)
	}
	return clients.Masked(), nil
}

// rangeOf is the addresses that count as one client.
func rangeOf(addr netip.Addr, ipv6Prefix int) netip.Prefix {
	addr = addr.WithZone("").Unmap()
	if addr.Is4() || ipv6Prefix == 0 {
		return netip.PrefixFrom(addr, addr.BitLen())
	}
	return netip.PrefixFrom(addr, ipv6Prefix).Masked()
}

func formatClients(clients netip.Prefix) string {
	if clients.IsSingleIP() {
		return clients.Addr().String()
	}
	return clients.String()
}

// ParseDuration reads how long a change lasts. No text gives zero, which is for ever.
func ParseDuration(text string) (time.Duration, error) {
	d, ok := policy.ParseDuration(text)
	if !ok && text != "" {
		return 0, fmt.Errorf("%q: want a time above zero and up to ten years, such as 30m, 12h or 7d; leave it out for ever", text)
	}
	return d, nil
}

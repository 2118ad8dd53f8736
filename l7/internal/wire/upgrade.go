package wire

import "bytes"

// protocols yields the items of Upgrade.
func (f *Fields) protocols(yield func([]byte) bool) {
	for list := range f.Values(Upgrade) {
		for item := []byte(nil); len(list) > 0; {
			item, list = NextItem(list)
			if len(item) > 0 && !yield(item) {
				return
			}
		}
	}
}

func withoutVersion(protocol []byte) []byte {
	name, _, _ := bytes.Cut(protocol, []byte{'/'})
	return name
}

// mayTunnel rules out the protocols that go on to carry HTTP requests, which would pass every limit unseen.
func mayTunnel(protocol []byte) bool {
	name := withoutVersion(protocol)
	return IsToken(name) && !EqualFold(name, "h2c") && !EqualFold(name, "h2") && !EqualFold(name, "http") && !EqualFold(name, "tls")
}

// offers reports whether Upgrade lists a protocol that may be tunnelled, and is the named one unless that is nil.
func (r *Request) offers(name []byte) bool {
	for protocol := range r.protocols {
		if mayTunnel(protocol) && (name == nil || bytes.EqualFold(withoutVersion(protocol), name)) {
			return true
		}
	}
	return false
}

// AppendUpgrade writes the Upgrade line of a request that Upgrades, with the protocols that may be tunnelled.
func (r *Request) AppendUpgrade(dst []byte) []byte {
	separator := "Upgrade: "
	for protocol := range r.protocols {
		if mayTunnel(protocol) {
			dst, separator = append(append(dst, separator...), protocol...), ", "
		}
	}
	return append(dst, "\r\n"...)
}

// AgreesTo reports whether a 101 switches to nothing but what was offered (RFC 9110 §7.8).
func (r *Request) AgreesTo(reply *Response) bool {
	for protocol := range reply.protocols {
		if !r.offers(withoutVersion(protocol)) {
			return false
		}
	}
	return r.Upgrades
}

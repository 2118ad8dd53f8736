package screen

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"strconv"

	"seawall/counters"
	"seawall/l7/internal/cohort"
	"seawall/l7/internal/params"
	"seawall/l7/internal/routing"
	"seawall/l7/internal/visitor"
	"seawall/l7/internal/wire"
)

// finding is how the search for a key ended. In a list of keys, the greatest stands for all.
type finding uint8

const (
	found finding = iota
	// crowded is a value from an address that has shown too many.
	crowded
	// unread is a value that may be in a part of the body that could not be searched, or beside a decoy.
	unread
	missing
)

type visitorState uint8

const (
	visitorUnknown visitorState = iota
	visitorReturning
	visitorNew
)

// reader reads keys from one request.
type reader struct {
	*Screen
	p    *State
	body *params.Body
	now  counters.Instant
	// welcome counts a visitor who has no cookie yet under the one that this reply will set.
	welcome bool
	// uncapped waives values_per_ip, for a limit under which an invented value buys nothing.
	uncapped bool
}

// readAll joins the keys of a limit.
func (r *reader) readAll(keys []*key) (counters.Key, finding) {
	joined, result := r.read(keys[0])
	for i := 1; i < len(keys) && result != missing; i++ {
		next, f := r.read(keys[i])
		joined, result = joined.Join(next), max(result, f)
	}
	return joined, result
}

func (r *reader) read(k *key) (counters.Key, finding) {
	p := r.p
	switch k.source {
	case fromAddress:
		return p.key, found
	case fromSubnet:
		return counters.SubnetKey(p.Client), found
	case fromNowhere:
		return counters.Key{}, found
	case fromClaim:
		if p.identity == nil || p.identity.keys[k.claim] == (counters.Key{}) {
			return counters.Key{}, missing
		}
		return p.identity.keys[k.claim], found
	case fromFirstOf:
		result := missing
		for _, other := range k.firstOf {
			value, f := r.read(other)
			result = min(result, f)
			if f <= crowded {
				return value, f
			}
		}
		return counters.Key{}, result
	}
	return r.readText(k)
}

// isInvented reports whether the client could have shown another value of a key that it has.
func (r *reader) isInvented(k *key) bool {
	for _, other := range k.firstOf {
		if _, f := r.read(other); f == found {
			return r.isInvented(other)
		}
	}
	return k.source == fromAddress || k.isCapped()
}

// readText reads a key whose value the client chooses.
func (r *reader) readText(k *key) (counters.Key, finding) {
	p := r.p
	p.search.Reset()
	value, ok := k.digest(&p.text, r.text(k))
	switch {
	case p.search.Conflict && !k.Listed:
		return k.conflict, found
	case p.search.Conflict, !ok && p.search.Partial:
		return value, unread
	case !ok:
		return value, missing
	case k.values != nil && !r.uncapped && k.values.Key(p.key, value, r.now) != value:
		return value, crowded
	}
	return value, found
}

// text returns a copy of the key's value.
func (r *reader) text(k *key) []byte {
	p := r.p
	switch request := p.Request; k.source {
	case fromHost:
		p.value = routing.AppendHost(p.value[:0], request.Host)
		return p.value
	case fromPath:
		return p.match.Path(request)
	case fromSegment:
		return routing.Segment(p.match.Path(request), k.PathSegment)
	case fromVisitor:
		return r.visitorName()
	case fromASN, fromCountry, fromCohort:
		p.value = p.appendFact(p.value[:0], k.source)
		return p.value
	case fromHeader:
		p.search.Header(&request.Fields, k.header)
	case fromCookie:
		p.search.Cookie(&request.Fields, k.Cookie)
	case fromQuery:
		_, query, _ := bytes.Cut(request.Target, []byte{'?'})
		p.search.Form(query, k.param)
	case fromField:
		p.search.Body(r.body, k.param)
	}
	return p.search.Value()
}

// appendFact writes the value as an operator would, and nothing for one that is not known.
func (p *State) appendFact(text []byte, from source) []byte {
	switch {
	case from == fromCohort:
		var short [4]byte
		binary.BigEndian.PutUint32(short[:], cohort.Short(p.Cohort()))
		return hex.AppendEncode(text, short[:])
	case from == fromASN && p.ASN() != 0:
		return strconv.AppendUint(text, uint64(p.ASN()), 10)
	case from == fromCountry && p.Country() != [2]byte{}:
		return append(text, wire.Lower(p.Country()[0]), wire.Lower(p.Country()[1]))
	}
	return text
}

func (r *reader) visitorName() []byte {
	p := r.p
	if p.visitorState == visitorUnknown {
		var signed bool
		p.visitorState = visitorReturning
		p.visitor, signed = r.visitors.Read(params.Cookie(&p.Request.Fields, visitor.CookieName))
		if !signed {
			p.visitor, p.visitorState = visitor.NewName(), visitorNew
		}
	}
	if p.visitorState == visitorNew && !r.welcome {
		return nil
	}
	return p.visitor[:]
}

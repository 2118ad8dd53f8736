package compress

import (
	"bytes"

	"github.com/valyala/fasthttp"

	"seawall/l7/internal/pipeline"
	"seawall/l7/internal/wire"
)

// minSize is the least that gains more than the coding's own bytes cost.
const minSize = 512

type coding uint8

const (
	identity coding = iota
	withGzip
	withZstd
)

var codingNames = [...]string{withGzip: "gzip", withZstd: "zstd"}

// choose takes the coding that the client weighs highest, and of equals zstd (RFC 9110 §12.5.3).
func choose(r *wire.Request) coding {
	const unnamed = -1.0
	weights, others := [...]float64{unnamed, unnamed, unnamed}, 0.0
	for i := range r.Len() {
		name, list := r.Name(i), r.Value(i)
		if wire.EqualFold(name, "range") || wire.EqualFold(name, "cache-control") && wire.HasItem(list, "no-transform") {
			return identity
		}
		for item := []byte(nil); len(list) > 0 && wire.EqualFold(name, "accept-encoding"); {
			item, list = wire.NextItem(list)
			switch name, weight := readWeight(item); {
			case wire.EqualFold(name, "zstd"):
				weights[withZstd] = weight
			case wire.IsOneOf(name, "gzip", "x-gzip"):
				weights[withGzip] = weight
			case wire.EqualFold(name, "identity"):
				weights[identity] = weight
			case string(name) == "*":
				others = weight
			}
		}
	}
	// A client that has not named zstd is unlikely to know it.
	if weights[withGzip] == unnamed {
		weights[withGzip] = others
	}
	best := identity
	for c := withGzip; c <= withZstd && r.HTTP11; c++ {
		if weights[c] > 0 && weights[c] >= weights[best] {
			best = c
		}
	}
	return best
}

// readWeight gives 0 for one that cannot be read.
func readWeight(item []byte) (name []byte, weight float64) {
	name, parameter, found := bytes.Cut(item, []byte{';'})
	if !found {
		return name, 1
	}
	_, number, _ := bytes.Cut(parameter, []byte{'='})
	weight, err := fasthttp.ParseUfloat(wire.TrimSpace(number))
	if err != nil {
		weight = 0
	}
	return wire.TrimSpace(name), weight
}

// isEligible reports whether the whole of such a reply is compressed for a client that asks.
func isEligible(head *pipeline.Head) bool {
	isText := false
	for name, value := range head.All {
		switch name[0] | 0x20 {
		case 'c', 'd', 'r':
		default:
			continue
		}
		switch {
		case wire.EqualFold(name, "content-type"):
			isText = compresses(wire.MediaType(value))
		case wire.EqualFold(name, "content-length"):
			if size, _ := wire.ParseNumber(value, minSize); size < minSize && head.Status != fasthttp.StatusPartialContent {
				return false
			}
		case wire.EqualFold(name, "cache-control") && wire.HasItem(value, "no-transform"),
			wire.IsOneOf(name, "content-encoding", "content-digest", "content-md5", "repr-digest", "digest"):
			return false
		}
	}
	return isText && !head.Bodyless()
}

func compresses(mediaType []byte) bool {
	kind, subtype, _ := bytes.Cut(mediaType, []byte{'/'})
	_, syntax, _ := bytes.Cut(subtype, []byte{'+'})
	switch {
	case wire.EqualFold(kind, "text"):
		return !wire.EqualFold(subtype, "event-stream")
	case wire.EqualFold(kind, "font"):
		return wire.IsOneOf(subtype, "ttf", "otf", "collection")
	case wire.EqualFold(kind, "image"):
		return wire.IsOneOf(subtype, "svg+xml", "x-icon", "vnd.microsoft.icon", "bmp")
	case !wire.EqualFold(kind, "application"), wire.IsOneOf(subtype, "grpc+json", "grpc-web+json", "connect+json"):
		return false
	}
	return wire.IsOneOf(syntax, "json", "xml") ||
		wire.IsOneOf(subtype, "json", "x-ndjson", "xml", "javascript", "x-javascript", "wasm", "yaml", "toml", "vnd.ms-fontobject", "x-font-ttf")
}

func addVary(head *pipeline.Head) {
	for name, value := range head.All {
		if wire.EqualFold(name, "vary") && (wire.HasItem(value, "accept-encoding") || wire.HasItem(value, "*")) {
			return
		}
	}
	head.Add("Vary", "Accept-Encoding")
}

func isStrong(tag []byte) bool { return len(tag) > 0 && !bytes.HasPrefix(tag, []byte("W/")) }

func listsWeakly(list, tag []byte) bool {
	before, _, found := bytes.Cut(list, tag)
	return found && bytes.HasSuffix(before, []byte("W/"))
}

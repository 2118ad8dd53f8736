package params

import (
	"bytes"
	"encoding/hex"

	"github.com/valyala/fasthttp"
)

// NextPair cuts the first name and value, still escaped, off a query or a form. fasthttp.Args
// would copy every pair, and keep the room for as many as a client has ever sent.
func NextPair(form []byte) (name, value, rest []byte) {
	pair, rest, _ := bytes.Cut(form, []byte{'&'})
	name, value, _ = bytes.Cut(pair, []byte{'='})
	return name, value, rest
}

// Form searches a query, or a body that is encoded like one.
func (s *Search) Form(form []byte, name Name) {
	for key, value := []byte(nil), []byte(nil); len(form) > 0; {
		key, value, form = NextPair(form)
		if len(key) >= len(name) && string(s.name(fasthttp.AppendUnquotedArg(s.buffer, key))) == string(name) {
			s.offer(fasthttp.AppendUnquotedArg(s.buffer, value))
		}
	}
}

// Is reports whether an unescaped name is a spelling of n. It overwrites that name.
func (n Name) Is(name []byte) bool { return string(foldName(name)) == string(n) }

// Escape decodes the %XX at the start of text, if there is one.
func Escape(text []byte) (byte, bool) {
	if len(text) < 3 || text[0] != '%' {
		return 0, false
	}
	var decoded [1]byte
	_, err := hex.Decode(decoded[:], text[1:3])
	return decoded[0], err == nil
}

package wire

import (
	"bytes"
	"cmp"
	"strconv"

	"github.com/valyala/fasthttp"
)

// ChunkedLine announces a body in chunks.
const ChunkedLine = "Transfer-Encoding: chunked\r\n"

// Lines are field lines that Seawall has written itself, each as "Name: value\r\n".
type Lines []byte

// All yields the names and values.
func (l Lines) All(yield func(name, value []byte) bool) {
	for line := range bytes.Lines(l) {
		name, value, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\r\n")), []byte{':'})
		if !yield(name, TrimSpace(value)) {
			return
		}
	}
}

// AppendField writes one line. The caller vouches for the characters.
func AppendField[Text string | []byte](dst []byte, name string, value Text) []byte {
	return append(append(append(append(dst, name...), ": "...), value...), "\r\n"...)
}

// AppendLength writes the Content-Length line.
func AppendLength(dst []byte, size int64) []byte {
	return append(strconv.AppendInt(append(dst, "Content-Length: "...), size, 10), "\r\n"...)
}

// EndCookie ends a Set-Cookie line whose name and value have been written. Without a domain the cookie
// is for its host alone, and a maxAge of 0 deletes it.
func EndCookie(dst []byte, maxAge int64, domain string, secure bool) []byte {
	var cookie fasthttp.Cookie
	cookie.SetHTTPOnly(true)
	cookie.SetSameSite(fasthttp.CookieSameSiteLaxMode)
	cookie.SetMaxAge(cmp.Or(int(maxAge), -1)) // fasthttp leaves 0 out, and writes -1 as 0
	cookie.SetDomain(domain)
	cookie.SetSecure(secure)
	return append(cookie.AppendBytes(dst), "; path=/\r\n"...) // SetPath would allocate
}

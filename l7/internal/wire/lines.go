package wire

import (
	"bytes"
	"cmp"
	"strconv"
	"sync"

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

// cookies hold the attributes that all of Seawall's cookies have. A fresh one would clean its path each time.
var cookies = sync.Pool{New: func() any {
	cookie := new(fasthttp.Cookie)
	cookie.SetPath("/")
	cookie.SetHTTPOnly(true)
	cookie.SetSameSite(fasthttp.CookieSameSiteLaxMode)
	return cookie
}}

// EndCookie ends a Set-Cookie line whose name and value have been written. Without a domain the cookie
// is for its host alone, and a maxAge of 0 deletes it.
func EndCookie(dst []byte, maxAge int64, domain string, secure bool) []byte {
	cookie := cookies.Get().(*fasthttp.Cookie)
	defer cookies.Put(cookie)
	cookie.SetMaxAge(cmp.Or(int(maxAge), -1)) // fasthttp leaves 0 out, and writes -1 as 0
	cookie.SetDomain(domain)
	cookie.SetSecure(secure)
	return append(cookie.AppendBytes(dst), "\r\n"...)
}

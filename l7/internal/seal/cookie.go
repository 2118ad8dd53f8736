package seal

import "strconv"

// EndCookie ends a Set-Cookie line with the attributes that all of the shield's cookies have. Without a
// domain the cookie is for its host alone.
func EndCookie(dst []byte, maxAge int64, domain string, secure bool) []byte {
	dst = strconv.AppendInt(append(dst, "; Path=/; HttpOnly; SameSite=Lax; Max-Age="...), maxAge, 10)
	if domain != "" {
		dst = append(append(dst, "; Domain="...), domain...)
	}
	if secure {
		dst = append(dst, "; Secure"...)
	}
	return append(dst, "\r\n"...)
}

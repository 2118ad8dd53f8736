package challenge

import "bytes"

// appendRefresh writes the value of a refresh that asks for the target again. It must name a URL: without
// one, a browser whose address has a fragment only scrolls. The URL is relative to the page's own
// folder, so no target can make it lead elsewhere.
func appendRefresh(dst []byte, seconds string, target []byte, inHTML bool) []byte {
	path, _, _ := bytes.Cut(target, []byte{'?'})
	dst = append(append(dst, seconds...), "; url=./"...)
	for _, c := range target[bytes.LastIndexByte(path, '/')+1:] {
		switch {
		case c == '"':
			dst = append(dst, "%22"...)
		case c == '<':
			dst = append(dst, "%3C"...)
		case c == '>':
			dst = append(dst, "%3E"...)
		case c == '&' && inHTML:
			dst = append(dst, "&amp;"...)
		default:
			dst = append(dst, c)
		}
	}
	return dst
}

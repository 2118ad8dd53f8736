package configs

import (
	"cmp"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"seawall/l7/policy"
)

// largestPage bounds an error page, which a flood's refusals send too.
const largestPage = 256 << 10

// redirect reads a location alone, or with its status.
func redirect(field **policy.Redirect) decoder {
	return func(e entry) error {
		r := new(policy.Redirect)
		*field = r
		if isOff(e.scalar) {
			*field = nil
			return nil
		}
		if e.kind != mapping {
			return scalar(&r.To, parseText)(e)
		}
		return fields{"to": scalar(&r.To, parseText), "status": scalar(&r.Status, parseStatus)}.require(e, "to")
	}
}

func cannedReply(field **policy.Reply) decoder {
	return func(e entry) error {
		if len(e.children) == 0 {
			return e.errorf(`want a status or a body, as in {status: 410} or {text: "ok"}`)
		}
		*field = &policy.Reply{Status: http.StatusOK}
		return reply(*field)(e)
	}
}

// headers lays fields over those that are inherited, in any letter case.
func headers(field *map[string]string) decoder {
	return func(e entry) error {
		var own map[string]string
		if err := byName(&own, headerValue)(e); err != nil {
			return err
		}
		all := map[string]string{}
		maps.Copy(all, *field)
		for _, name := range slices.Sorted(maps.Keys(own)) {
			maps.DeleteFunc(all, func(other, _ string) bool { return strings.EqualFold(name, other) })
			all[name] = own[name]
		}
		*field = all
		return nil
	}
}

// errorPages lays files over those that are inherited. A status beats its class.
func (b *builder) errorPages(field *map[int]*policy.Reply) decoder {
	return func(e entry) error {
		pages, exact := map[int]*policy.Reply{}, map[int]bool{}
		maps.Copy(pages, *field)
		*field = pages
		return e.eachPair(func(key string, value entry) error {
			class, err := parseStatusClass(key)
			if err != nil || class[0] < http.StatusBadRequest {
				return value.errorf("want the status of an error such as 502, or a class such as 5xx")
			}
			file, err := value.text()
			if err != nil {
				return err
			}
			body, err := watchFile(b.files, "page", file, parsePage)
			for _, status := range class {
				if len(class) == 1 || !exact[status] {
					pages[status], exact[status] = &policy.Reply{Status: status, ContentType: pageType(file.value, body), Body: body}, len(class) == 1
				}
			}
			return err
		})
	}
}

func parsePage(content []byte) ([]byte, error) {
	if len(content) > largestPage {
		return nil, fmt.Errorf("an error page may have up to %s", formatSize(largestPage))
	}
	return parseTextFile(content)
}

// pageType leaves a page in another encoding to name its own.
func pageType(name string, body []byte) string {
	mediaType, _, _ := strings.Cut(cmp.Or(mime.TypeByExtension(filepath.Ext(name)), "text/html"), ";")
	if strings.HasPrefix(mediaType, "text/") && utf8.Valid(body) {
		return mediaType + "; charset=utf-8"
	}
	return mediaType
}

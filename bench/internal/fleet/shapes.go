package fleet

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// shape is the header fields that a kind of client sends, in its order. cookieSlot stands where its cookies go.
type shape struct{ page, asset []string }

const (
	cookieSlot = "Cookie"

	acceptPage   = "Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
	acceptChrome = "Accept: text/html,application/xhtml+xml,application/xml;q=0.9,image/avif,image/webp,image/apng,*/*;q=0.8"
	acceptAny    = "Accept: */*"
	encodings    = "Accept-Encoding: gzip, deflate, br"
	language     = "Accept-Language: en-US,en;q=0.9"
	keepAlive    = "Connection: keep-alive"
	upgrade      = "Upgrade-Insecure-Requests: 1"
	referer      = "Referer: http://" + host + "/"
)

func chromium(platform, system, product string) *shape {
	agent := fmt.Sprintf("User-Agent: Mozilla/5.0 (%s) AppleWebKit/537.36 (KHTML, like Gecko) %s", system, product)
	brands, onPlatform := `sec-ch-ua: "Chromium";v="141", "Not?A_Brand";v="8"`, fmt.Sprintf("sec-ch-ua-platform: %q", platform)
	mobile := "sec-ch-ua-mobile: ?0"
	if platform == "Android" {
		mobile = "sec-ch-ua-mobile: ?1"
	}
	return &shape{
		page: []string{keepAlive, brands, mobile, onPlatform, upgrade, agent, acceptChrome,
			"Sec-Fetch-Site: none", "Sec-Fetch-Mode: navigate", "Sec-Fetch-User: ?1", "Sec-Fetch-Dest: document", encodings, language, cookieSlot},
		asset: []string{keepAlive, onPlatform, agent, brands, mobile, acceptAny,
			"Sec-Fetch-Site: same-origin", "Sec-Fetch-Mode: no-cors", "Sec-Fetch-Dest: script", referer, encodings, language, cookieSlot},
	}
}

func firefox(system string) *shape {
	agent := fmt.Sprintf("User-Agent: Mozilla/5.0 (%s; rv:143.0) Gecko/20100101 Firefox/143.0", system)
	return &shape{
		page: []string{agent, acceptPage, language, encodings, keepAlive, cookieSlot, upgrade,
			"Sec-Fetch-Dest: document", "Sec-Fetch-Mode: navigate", "Sec-Fetch-Site: none", "Sec-Fetch-User: ?1", "Priority: u=0, i"},
		asset: []string{agent, acceptAny, language, encodings, keepAlive, referer, cookieSlot,
			"Sec-Fetch-Dest: script", "Sec-Fetch-Mode: no-cors", "Sec-Fetch-Site: same-origin", "Priority: u=2"},
	}
}

func safari(system, product string) *shape {
	agent := fmt.Sprintf("User-Agent: Mozilla/5.0 (%s) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.6 %s", system, product)
	return &shape{
		page: []string{"Sec-Fetch-Dest: document", agent, acceptPage, "Sec-Fetch-Site: none", "Sec-Fetch-Mode: navigate",
			language, "Priority: u=0, i", encodings, cookieSlot, keepAlive},
		asset: []string{"Sec-Fetch-Dest: script", agent, acceptAny, referer, "Sec-Fetch-Site: same-origin", "Sec-Fetch-Mode: no-cors",
			language, "Priority: u=1, i", encodings, cookieSlot, keepAlive},
	}
}

// plain is a client that asks for everything alike.
func plain(fields ...string) *shape {
	fields = append(fields, cookieSlot)
	return &shape{fields, fields}
}

const windows = "Windows NT 10.0; Win64; x64"

var (
	// browsers has each shape once for every percent of visitors that use it.
	browsers = slices.Concat(
		slices.Repeat([]*shape{chromium("Windows", windows, "Chrome/141.0.0.0 Safari/537.36")}, 38),
		slices.Repeat([]*shape{chromium("Android", "Linux; Android 10; K", "Chrome/141.0.0.0 Mobile Safari/537.36")}, 24),
		slices.Repeat([]*shape{safari("iPhone; CPU iPhone OS 18_6 like Mac OS X", "Mobile/15E148 Safari/604.1")}, 16),
		slices.Repeat([]*shape{firefox(windows)}, 9),
		slices.Repeat([]*shape{chromium("Windows", windows, "Chrome/141.0.0.0 Safari/537.36 Edg/141.0.0.0")}, 7),
		slices.Repeat([]*shape{safari("Macintosh; Intel Mac OS X 10_15_7", "Safari/605.1.15")}, 4),
		slices.Repeat([]*shape{firefox("X11; Linux x86_64")}, 2))

	git          = plain("User-Agent: git/2.47.1", acceptAny, "Accept-Encoding: deflate, gzip", "Pragma: no-cache", "Git-Protocol: version=2")
	feedReader   = plain("User-Agent: FeedReader/2.2", "Accept: application/atom+xml, application/rss+xml, */*;q=0.5", "Accept-Encoding: gzip")
	searchEngine = plain(keepAlive, acceptPage, "From: googlebot(at)googlebot.com",
		"User-Agent: Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)", encodings)

	scraper  = plain("User-Agent: Mozilla/5.0 (compatible; Harvester/3.1)", acceptPage, encodings, keepAlive)
	headless = chromium("Linux", "X11; Linux x86_64", "Chrome/138.0.0.0 Safari/537.36")
)

func pick[T any](from []T) T { return from[rand.IntN(len(from))] }

func anyBrowser() *shape { return pick(browsers) }

// inventShape is a browser's fields in a new order, with a new user agent and a new field.
func inventShape() *shape {
	fields := slices.DeleteFunc(slices.Clone(anyBrowser().page), func(field string) bool { return strings.HasPrefix(field, "User-Agent:") })
	fields = append(fields, fmt.Sprintf("X-%08x: 1", rand.Uint32()),
		fmt.Sprintf("User-Agent: Mozilla/5.0 (%s) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.%d.%d Safari/537.36",
			windows, 100+rand.IntN(42), rand.IntN(8000), rand.IntN(300)))
	rand.Shuffle(len(fields), func(i, j int) { fields[i], fields[j] = fields[j], fields[i] })
	return &shape{fields, fields}
}

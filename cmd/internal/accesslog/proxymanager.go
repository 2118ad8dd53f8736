package accesslog

import (
	"bytes"
	"slices"
)

const clientLabel = " [Client "

// isProxyManager knows a line of Nginx Proxy Manager by the words after its time, and by its label for the client.
func isProxyManager(words [][]byte, rest []byte) bool {
	return schemeAt(words) >= 3 && bytes.Contains(rest, []byte(clientLabel))
}

func schemeAt(words [][]byte) int {
	return slices.IndexFunc(words, func(word []byte) bool { return string(word) == "http" || string(word) == "https" })
}

// readProxyManager reads: [time] ... status - method scheme host "target" [Client address] [Length 5] ... "user agent" "referer"
// That length is the reply's.
func (p *parser) readProxyManager(e *Entry, quoted []byte) error {
	scheme := schemeAt(p.words)
	status, method := p.words[scheme-3], p.words[scheme-1]
	e.Status = int(number(status))
	if len(status) != 3 || e.Status < 0 {
		return errStatus
	}
	target, rest, ok := cutField(quoted)
	if !ok {
		return errRequest
	}
	if string(method) != "-" && len(target) > 0 {
		e.Method, e.Target = method, unescape(target)
	}
	if scheme+1 < len(p.words) {
		e.Host = p.words[scheme+1]
	}
	client, rest, _ := bytes.Cut(bytes.TrimPrefix(rest, []byte(clientLabel)), []byte{']'})
	e.Client = parseAddr(client)
	if !e.Client.IsValid() {
		return errClient
	}
	if quote := bytes.IndexByte(rest, '"'); quote >= 0 {
		agent, _, _ := cutField(rest[quote:])
		readUserAgent(e, agent)
	}
	return nil
}

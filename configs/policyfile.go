package configs

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"seawall/l7"
	"seawall/l7/policy"
)

// largestPolicy is room for tens of thousands of routes.
const largestPolicy = 8 << 20

// policyVersion is that of the format. A file that names none is of version 1 for ever.
const policyVersion = "1"

// policyFile is a parsed file. The zero value stands for none.
type policyFile struct {
	root entry
	// settings are the top-level keys that are also flags.
	settings given
	// sections are the other top-level keys.
	sections map[string]entry
}

// decodePolicyFile says what was included after an error too, so that its mending is noticed.
func decodePolicyFile(file content, r reader) (policyFile, included, error) {
	if err := r.read(file); err != nil {
		return policyFile{}, r.included, err
	}
	decoded, err := newPolicyFile(r.root)
	return decoded, r.included, err
}

func parseDocument(name, content string) (entry, error) {
	if strings.TrimSpace(content) == "" {
		// More likely a write that failed than a wish to drop every rule.
		return entry{}, fmt.Errorf("%s is empty", name)
	} else if len(content) > largestPolicy {
		return entry{}, fmt.Errorf("%s is larger than %s; keep long lists of addresses in files of their own", name, formatSize(largestPolicy))
	}
	root, err := parseYAML(content)
	if err != nil {
		return entry{}, fmt.Errorf("%s:%w", name, err)
	}
	document := entry{node: root, file: name, line: root.line}
	// Ahead of the other keys, which in a later format may be unknown.
	if document.has("version") {
		err = checkVersion(document.key("version"))
	}
	return document, err
}

func newPolicyFile(root entry) (policyFile, error) {
	file := policyFile{root: root, settings: given{}, sections: map[string]entry{}}
	keys := fields{"version": checkVersion, "include": later}
	for _, s := range new(values).table().all() {
		if s.is(outsideFile) {
			continue
		}
		keys[s.key()] = func(e entry) (err error) {
			if file.settings[s.name], err = e.textsFor(s); err != nil {
				return err
			}
			return s.store(file.settings[s.name]) // a wrong value is wrong even while a flag hides it
		}
	}
	for _, section := range new(builder).sections() {
		keys[section.key] = func(e entry) error { file.sections[section.key] = e; return nil }
	}
	return file, keys.decode(file.root)
}

func checkVersion(e entry) error {
	t, err := e.text()
	if err == nil && t.value != policyVersion {
		return e.errorf("this Seawall reads version %[1]s of the format, not %[2]q; write %[1]s, or use a newer Seawall for a later format", policyVersion, excerpt(t.value))
	}
	return err
}

type section struct {
	key    string
	decode decoder
}

// sections are in the order in which they depend on each other.
func (b *builder) sections() []section {
	p := &b.policy
	return []section{
		{"upstreams", later}, // addUpstreams has read them, as flags alone may make one
		{"listeners", b.decodeListeners},
		{"jwt", b.decodeJWT},
		{"keys", byName(&p.Keys, b.key)},
		{"request_headers", headers(&b.route.RequestHeaders)},
		{"error_pages", b.errorPages(&b.route.ErrorPages)},
		{"limits", later}, {"routes", later}, {"members", later}, {"sites", later}, // see addSites
		{"rules", func(e entry) error { return e.eachItem(b.decodeRule) }},
		{"crawlers", byName(&p.Crawlers, b.crawler)},
		{"strip_headers", several(list(&p.StripHeaders, parseText))},
		{"response_headers", byName(&p.ResponseHeaders, headerValue)},
		{"cors_origins", several(list(&p.CORSOrigins, parseText))},
	}
}

// later stands for a key that is read elsewhere.
func later(entry) error { return nil }

func (b *builder) decodeSections() error {
	for _, section := range b.sections() {
		if e, found := b.file.sections[section.key]; found {
			if err := section.decode(e); err != nil {
				return err
			}
		}
	}
	return nil
}

func headerValue(value *string) decoder {
	return func(e entry) error {
		if e.kind == nothing {
			return nil
		}
		t, err := e.text()
		*value = strings.TrimSpace(t.value)
		return err
	}
}

func (b *builder) decodeListeners(e entry) error {
	if _, inFile := b.file.settings["listen"]; inFile {
		return e.errorf("the key listen also sets them; keep one of the two")
	}
	if len(e.children) == 0 && e.scalar == "" {
		return e.errorf(`want at least one, as in [{addr: ":8080"}]`)
	}
	return e.eachItem(func(e entry) error {
		spec := b.plainListener("")
		spec.where, spec.hasSettings = e.where(), len(e.children) > 1
		keys := fields{
			"addr":     scalar(&spec.addr, parseListen),
			"upstream": scalar(&spec.upstreamName, parseText),
			"bans":     scalar(&spec.rules.Bans, choice(banModes)),

			"tls":          spec.decodeKeyPairs,
			"redirect":     scalar(&spec.redirects, orOff(parseRedirect)),
			"acme_webroot": single(path(&spec.acmeWebroot)),
		}
		for _, s := range spec.table().all() {
			if s.is(perListener) {
				keys[s.key()] = s.decode
			}
		}
		decode := keys["addr"]
		if e.kind == mapping {
			decode = keys.decode
		}
		if err := decode(e); err != nil {
			return err
		}
		if spec.mode != b.mode && !e.has("min_rate") {
			spec.minRate = optional[int64]{} // a floor meant for uploads would cut a quiet SSH session
		}
		if e.has("conns_per_ip") || e.has("cluster_conns_per_ip") || e.has("conn_rate") {
			spec.rules.Scope = spec.addr
		}
		upstream := e.follow([]string{"upstream"})
		_, isKnown := b.policy.Upstreams[spec.upstreamName]
		switch {
		case spec.addr == "":
			return e.errorf("addr is missing")
		case e.has("upstream") && spec.mode != "tcp":
			return upstream.errorf("only a listener with mode: tcp has its own; for HTTP, name it in a route")
		case e.has("upstream") && !isKnown:
			return upstream.errorf("no upstream is named %q%s", spec.upstreamName, didYouMean(spec.upstreamName, slices.Sorted(maps.Keys(b.policy.Upstreams))))
		}
		b.listeners = append(b.listeners, spec)
		return nil
	})
}

// validate has l7 check what the policy means, and says where a fault was written.
func (b *builder) validate() error {
	err := l7.Validate(&b.policy)
	fault, isPlaced := errors.AsType[*policy.Error](err)
	if !isPlaced || len(fault.Path) == 0 {
		return err
	}
	problem := fault.Problem
	if fault.Unknown != "" {
		problem += didYouMean(fault.Unknown, fault.Known)
	}
	if e, found := b.locate(fault.Path); found {
		return e.errorf("%s", problem)
	}
	return fmt.Errorf("%s: %s", b.whereSet(strings.ReplaceAll(fault.Path[0], "_", "-")), problem)
}

// locate finds where a part of the policy was written.
func (b *builder) locate(path []string) (e entry, found bool) {
	if len(path) > 1 {
		if written, found := b.origins[[2]string{path[0], path[1]}]; found {
			return written.follow(path[2:]), true
		}
	}
	if e, found = b.file.sections[path[0]]; found {
		e = e.follow(path[1:])
	}
	return e, found
}

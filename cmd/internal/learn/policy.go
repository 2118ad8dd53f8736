package learn

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

const (
	// baselineOverP99 places the warnings and the baselines of the joint rule.
	baselineOverP99 = 1.25
	// A P99 counts as at least these, which leave room for retries, a page with its files, and a longer form.
	leastRouteRate = 5
	leastSiteRate  = 30
	leastBody      = 512
	// A log may lack the site's heaviest page, such as an editor or a gallery. So there is always room at once for
	// pageFiles requests in all, and for pageCalls on a route that reads, if too few clients were seen on it to tell.
	pageFiles = 600
	pageCalls = 50
	// A group needs enoughClients for a limit of its own; in a small log, half of all.
	enoughClients = 20
	manyClients   = 100
	maxRoutes     = 50
	// usualMaxBody is --max-body, which holds where no cap is learned.
	usualMaxBody = 10 << 20
	mostRequests = 1_000_000_000
)

// Policy returns the proposal as YAML, with the notes among its comments. It ends the learning.
func (l *Learner) Policy(notes []string) (string, error) {
	if l.site.requests == 0 {
		return "", errors.New("the log holds no HTTP requests to learn from")
	}
	l.settleAll()
	w := writer{Learner: l, names: map[string]bool{"ip": true}, enough: min(enoughClients, (l.site.peaks.count+1)/2)}
	w.writeIntroduction(notes)
	w.writeSite()
	w.writeRoutes()
	if w.limits.Len() > 0 {
		fmt.Fprintf(&w.top, "\nlimits:\n%s", &w.limits)
	}
	fmt.Fprintf(&w.top, "\nroutes:%s", &w.routes)
	return w.top.String(), nil
}

// writer writes the three parts of the file side by side.
type writer struct {
	*Learner
	top, limits, routes strings.Builder
	names               map[string]bool
	enough              int64
}

// bounds are where a client is first noticed, and where it is refused.
func (w *writer) bounds(p99, least int64) (baseline, limit int64) {
	base := float64(max(p99, least))
	return int64(math.Ceil(base * min(baselineOverP99, w.options.Headroom))), int64(math.Ceil(base * w.options.Headroom))
}

func (w *writer) rateBounds(s summary, least int64) (baseline, limit int64) {
	baseline, limit = w.bounds(s.p99, least)
	return min(baseline, mostRequests), min(limit, mostRequests)
}

func (w *writer) writeIntroduction(notes []string) {
	stamp := func(nanos int64) string { return time.Unix(0, nanos).UTC().Format("2006-01-02 15:04") }
	comment(&w.top, "", "Learned from %s of %s, %s to %s UTC.",
		counted(w.site.requests, "request"), counted(w.site.peaks.count, "client"), stamp(w.first), stamp(w.last))
	comment(&w.top, "", "Each client counts once, by its busiest minute and its largest body. Warnings and the baselines of the joint rule "+
		"are %g times P99, and refusals %g times. Before it serves, try it on another day with seawall replay, or live with --dry-run.",
		min(baselineOverP99, w.options.Headroom), w.options.Headroom)
	for _, note := range slices.Concat(notes, w.Notes()) {
		w.top.WriteString("#\n")
		comment(&w.top, "", "%s", note)
	}
	fmt.Fprintf(&w.top, "\nupstream: %s  # the server to protect, which a log does not name\n", strconv.Quote(w.options.Upstream))
	if w.options.IPv6Prefix != 64 {
		fmt.Fprintf(&w.top, "ipv6_prefix: %d\n", w.options.IPv6Prefix)
	}
	w.top.WriteString("\n# Limits by address do not see bots that take a fresh address for each request. The shield does, and holds\n" +
		"# nobody back while the upstream keeps up.\nshield: on\n")
}

// Notes are sentences on how far the policy can be trusted. Ask after [Learner.Policy].
func (l *Learner) Notes() (notes []string) {
	if l.site.peaks.count < manyClients {
		notes = append(notes, fmt.Sprintf("The log has only %s, too few to tell the usual from the unusual.", counted(l.site.peaks.count, "client")))
	}
	if time.Duration(l.last-l.first) < time.Hour {
		notes = append(notes, "The log covers less than an hour, and may miss the busy times.")
	}
	return notes
}

func (w *writer) writeSite() {
	outliers := w.routeOutliers()
	usual := w.site.peaks.without(&outliers)
	rates := usual.summarize(leastSiteRate)
	baseline, limit := w.rateBounds(rates, leastSiteRate)
	w.top.WriteString("\n# All of a client's requests together")
	if outliers.count > 0 {
		fmt.Fprintf(&w.top, ", but for %s left out on a route below", counted(outliers.count, "client"))
	}
	w.top.WriteString(".\n")
	describeRates(&w.top, "", rates, leastSiteRate)
	fmt.Fprintf(&w.top, "rate: %d/m\nrisk_rate: %d/m\n", limit, baseline)
	if limit < pageFiles {
		fmt.Fprintf(&w.top, "burst: %d  # so that a heavy page loads whole\n", pageFiles)
	}
	for i, c := range w.busiest {
		if int64(c.peak) <= limit {
			break
		} else if i == 0 {
			w.top.WriteString("# The busiest clients went over this. Put offices, partners and monitors under allow.\n")
		}
		name := c.key.String()
		if strings.Contains(name, ":") {
			name += fmt.Sprint("/", w.options.IPv6Prefix)
		}
		fmt.Fprintf(&w.top, "#   %-24s %d/m\n", name, c.peak)
	}
}

func (w *writer) writeRoutes() {
	w.writeAssets(w.paths.assets)
	groups := slices.SortedFunc(slices.Values(w.paths.groups), compareRoutes)
	groups = slices.DeleteFunc(groups, func(g *group) bool { return g == w.paths.assets })
	limited := slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return g.peaks.count < w.enough })
	// By clients, since one of them can make any number of requests.
	slices.SortStableFunc(limited, func(a, b *group) int { return cmp.Compare(b.peaks.count, a.peaks.count) })
	limited = limited[:min(len(limited), maxRoutes)]
	var seldom []*group
	for _, g := range groups {
		isLimited := slices.Contains(limited, g)
		if len(seldom) > 0 && (isLimited || seldom[0].writes != g.writes) {
			w.writeSeldom(seldom)
			seldom = nil
		}
		if isLimited {
			w.writeRoute(g)
		} else if slices.ContainsFunc(limited, func(other *group) bool { return other.mayCatch(g) }) {
			seldom = append(seldom, g)
		}
		if largest := g.largest.summarize(leastBody).max; largest > usualMaxBody && (!isLimited || g.largest.count < w.enough) {
			comment(&w.top, "", "%s took bodies of up to %s from too few clients to learn a cap. The usual max_body of %s would refuse them.",
				strings.Join(g.patterns(), ", "), approximately(largest), approximately(usualMaxBody))
		}
	}
}

func (g *group) patterns() (patterns []string) {
	if g.form != assetPattern {
		return []string{g.pattern}
	}
	for _, extension := range assetTypes {
		patterns = append(patterns, "*."+extension)
	}
	return patterns
}

func (w *writer) writeMatch(name string, groups ...*group) {
	var quoted []string
	for _, g := range groups {
		for _, pattern := range g.patterns() {
			quoted = append(quoted, strconv.Quote(pattern))
		}
	}
	path, methods := strings.Join(quoted, ", "), readMethods
	if len(quoted) > 1 {
		path = "[" + path + "]"
	}
	if groups[0].writes {
		methods = writeMethods
	}
	fmt.Fprintf(&w.routes, "  - name: %s\n    path: %s\n    methods: [%s]\n", name, path, strings.Join(methods, ", "))
}

func (w *writer) writeSeldom(groups []*group) {
	w.routes.WriteString("\n  # Seen too seldom for limits of their own. This keeps them from a later route's, which were measured without them.\n")
	w.writeMatch(w.unique("seldom"), groups...)
}

// writeAssets gives them a rate of their own, so that a page's files spend nothing of the site's.
func (w *writer) writeAssets(g *group) {
	rates := g.peaks.summarize(pageFiles)
	_, limit := w.rateBounds(rates, 1)
	fmt.Fprintf(&w.routes, "\n  # %s of %s. These count apart from all others, and have room for a heavy page.\n",
		counted(g.requests, "request"), counted(g.peaks.count, "client"))
	if g.requests > 0 {
		describeRates(&w.routes, "  ", rates, 1)
	}
	w.writeMatch(w.unique(g.name()), g)
	fmt.Fprintf(&w.routes, "    rate: %d/m\n", max(limit, pageFiles))
}

func (w *writer) writeRoute(g *group) {
	const indent = "  "
	name, rates := w.unique(g.name()), g.peaks.summarize(leastRouteRate)
	baseline, limit := w.rateBounds(rates, leastRouteRate)
	terms := fmt.Sprintf("warn_at: %d%%", max(1, (100*baseline+limit/2)/limit))
	if !g.writes && limit < pageCalls && g.peaks.count < manyClients {
		terms += fmt.Sprint(", algorithm: token_bucket, burst: ", pageCalls)
	}
	fmt.Fprintf(&w.limits, "  %s: {rate: %d/m, by: ip, %s}\n", name, limit, terms)
	fmt.Fprintf(&w.routes, "\n  # %s of %s.\n", counted(g.requests, "request"), counted(g.peaks.count, "client"))
	describeRates(&w.routes, indent, rates, leastRouteRate)
	sizes := g.largest.summarize(leastBody)
	if g.largest.count > 0 {
		each := g.bodies.summarizeUpTo(sizes.max)
		comment(&w.routes, indent, "Body size: P50 %s, P95 %s, P99 %s.", approximately(each.p50), approximately(each.p95), approximately(each.p99))
		comment(&w.routes, indent, "Largest body of each client: P50 %s, P95 %s, P99 %s%s.%s", approximately(sizes.p50), approximately(sizes.p95),
			approximately(sizes.p99), raised(sizes, leastBody, approximately), setAside(sizes, approximately))
	}
	w.writeMatch(name, g)
	fmt.Fprintf(&w.routes, "    limits: [%s]\n", name)
	if g.largest.count >= w.enough {
		size, most := w.bounds(sizes.p99, leastBody)
		fmt.Fprintf(&w.routes, "    max_body: %s\n    risk: {size: %s, rate: %d/m}\n", roundedUp(most), roundedUp(size), baseline)
	}
}

func describeRates(out *strings.Builder, indent string, s summary, least int64) {
	perMinute := func(n int64) string { return fmt.Sprint(n, "/m") }
	comment(out, indent, "Busiest minute of each client: P50 %d/m, P95 %d/m, P99 %d/m%s.%s",
		s.p50, s.p95, s.p99, raised(s, least, perMinute), setAside(s, perMinute))
}

func raised(s summary, least int64, spell func(int64) string) string {
	if s.p99 >= least {
		return ""
	}
	return ", taken as " + spell(least)
}

func setAside(s summary, spell func(int64) string) string {
	if s.outliers == 0 {
		return ""
	}
	return fmt.Sprintf(" Left out: %s at %s or more.", counted(s.outliers, "client"), spell(s.outliersFrom))
}

func (g *group) name() string {
	const longest = 48
	if g.form == assetPattern {
		return "assets"
	}
	words := strings.FieldsFunc(strings.ReplaceAll(g.pattern, "*", "any"), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	name := "get-"
	if g.writes {
		name = "post-"
	}
	name += cmp.Or(strings.Join(words, "-"), "home")
	return name[:min(len(name), longest)]
}

func (w *writer) unique(wanted string) string {
	name := wanted
	for n := 2; w.names[name]; n++ {
		name = fmt.Sprint(wanted, "-", n)
	}
	w.names[name] = true
	return name
}

// comment wraps a text, and lets no character of it end the comment.
func comment(out *strings.Builder, indent, format string, args ...any) {
	const width = 118
	line := indent + "#"
	for _, word := range strings.FieldsFunc(strings.ToValidUTF8(fmt.Sprintf(format, args...), "?"), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		if len(line)+len(word) >= width && len(line) > len(indent)+1 {
			out.WriteString(line + "\n")
			line = indent + "#"
		}
		line += " " + word
	}
	out.WriteString(line + "\n")
}

func counted(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

var sizeUnits = []string{"B", "KiB", "MiB", "GiB", "TiB"}

// roundedUp spells a size as a setting, at most 5% larger.
func roundedUp(size int64) string {
	const largest = 1 << 50
	unit := 0
	for size = min(size, largest); unit+1 < len(sizeUnits) && (size >= 20<<10 || size%1024 == 0); unit++ {
		size = (size + 1023) / 1024
	}
	return fmt.Sprint(size, sizeUnits[unit])
}

func approximately(size int64) string {
	amount, unit := float64(size), 0
	for ; unit+1 < len(sizeUnits) && amount >= 1024; unit++ {
		amount /= 1024
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", amount), ".0") + sizeUnits[unit]
}

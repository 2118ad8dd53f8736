package groups

import (
	"cmp"
	"fmt"

	"seawall/l7/internal/geo"
	"seawall/l7/internal/recent"
)

// Portrait says who a group's requests are from, and what they ask for. Each list has the commonest first, and is cut short.
type Portrait struct {
	Agents, Paths, Networks []string
	// Words says the same in one line.
	Words string
}

// Portray needs at least one request.
func Portray(sample []*recent.Request, atlas *geo.Atlas) Portrait {
	pattern := ValueOf("path", sample, atlas)
	agents, paths := By("agent", sample, atlas), ByValue(sample, func(r *recent.Request) string { return Stem(pattern(r)) })
	p := Portrait{Agents: leading(agents), Paths: leading(paths), Networks: leading(By("network", sample, atlas))}
	from := p.Networks[0]
	if networks := recent.Distinct(sample, (*recent.Request).Network); networks > 1 {
		from = fmt.Sprint(networks, " networks")
	}
	if asns := By("asn", sample, atlas); asns[0].Value != "" && 2*asns[0].Count > recent.Count(sample) {
		from += ", mostly " + Operator(&asns[0], atlas)
	}
	p.Words = fmt.Sprintf("%s%s, asking for %s%s, from %s",
		cmp.Or(p.Agents[0], "no user agent"), andMore(len(agents)-1), cmp.Or(p.Paths[0], "nothing readable"), andMore(len(paths)-1), from)
	return p
}

// Operator names the ASN that a group was sorted by.
func Operator(g *Group, atlas *geo.Atlas) string {
	if owner := atlas.Owner(g.Requests[0].Client); owner != "" {
		return "AS" + g.Value + " " + Printable(owner)
	}
	return "AS" + g.Value
}

func leading(all []Group) (values []string) {
	const most = 3
	for _, g := range all[:min(len(all), most)] {
		values = append(values, g.Value)
	}
	return values
}

func andMore(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf(" and %d more", n)
}

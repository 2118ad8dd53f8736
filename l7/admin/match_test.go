package admin

import (
	"reflect"
	"strings"
	"testing"

	"seawall/counters/cluster"
	"seawall/l7"
	"seawall/l7/policy"
)

func TestTheFirstVersionOfAStoredRuleStillReads(t *testing.T) {
	const text = `1 {"action":"limit","cohort":["7f3a91c2"],"agent":["*bot*"],"from":["192.0.2.0/24"],"path":["/a/*"],"query":{"q":["*"]},` +
		`"not":[{"rank":["member"]}],"rate":"30/m","dry_run":true}`
	rule, err := ReadRule(cluster.Rule{Name: "ai", Text: text})
	if err != nil || rule.Name != "ai" || rule.Action != policy.ActionLimit || ruleOf(&rule).text() != text {
		t.Errorf("got %+v: %v", rule, err)
	}
	for _, later := range []string{"2" + text[1:], strings.Replace(text, "cohort", "tribe", 1), text[:40]} {
		if _, err := ReadRule(cluster.Rule{Name: "ai", Text: later}); err == nil {
			t.Errorf("%s is read as a wider rule", later)
		}
	}
}

func FuzzRule(f *testing.F) {
	f.Add(`{"action":"deny","agent":"*a*","from":["10.0.0.0/8","::1"],"not":{"rank":"member","headers":{"Referer":"*"}},"cohort":12345678}`)
	f.Add(`{"action":"limit","rate":"5/10m","path":[],"asn":null}`)
	f.Fuzz(func(t *testing.T, body string) {
		change := RuleChange{Rule: Rule{Name: "a"}}
		if decode([]byte(body), &change, "") != nil {
			return
		}
		made, err := change.terms()
		if err != nil || l7.ValidateRules(&policy.Policy{}, []policy.Rule{made})[0] != nil {
			return
		}
		read, err := ReadRule(cluster.Rule{Name: change.Name, Text: change.text()})
		if err != nil || !reflect.DeepEqual(ruleOf(&read), ruleOf(&made)) || strings.ContainsAny(change.text(), "\r\n") {
			t.Fatalf("%s reads back as %+v: %v", change.text(), read, err)
		}
	})
}

func FuzzMatcherFlag(f *testing.F) {
	f.Add("not", "rank=member,returning and path=/a/*")
	f.Add("header", "Referer: *")
	f.Fuzz(func(t *testing.T, name, value string) {
		var m Match
		if m.Add(name, value) != nil {
			return
		}
		if terms, err := m.terms(); err == nil && terms.IsEmpty() {
			t.Fatal("a matcher that was given selects every request")
		}
	})
}

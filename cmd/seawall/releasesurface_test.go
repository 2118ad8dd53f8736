package main

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// surfaces each ask a binary what it offers, one item to a line. The release's answers are in the files so named.
var surfaces = map[string]func(t *testing.T, program string) []string{
	"commands.txt":  listCommands,
	"variables.txt": listVariables,
	"metrics.txt":   listMetrics,
	"admin.txt":     listAdminReplies,
}

func TestAllThatTheReleaseOfferedIsStillOffered(t *testing.T) {
	t.Parallel()
	for name, list := range surfaces {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			offered := list(t, binary)
			for _, item := range pinnedLines(name) {
				if !slices.Contains(offered, item) {
					t.Errorf("no longer offered: %s", item)
				}
			}
		})
	}
}

// completions asks as a shell would, since the help leaves some flags to its examples.
func completions(t *testing.T, program string, args ...string) (words []string) {
	_, out := finishProgram(t, program, nil, append([]string{"__complete"}, args...)...)
	for line := range strings.Lines(out) {
		if word, _, isOffer := strings.Cut(line, "\t"); isOffer {
			words = append(words, word)
		}
	}
	return words
}

// listCommands gives each command with each of its flags, and says which of those take a value.
func listCommands(t *testing.T, program string) (items []string) {
	usage := map[string]string{}
	for _, name := range append(completions(t, program, ""), "") {
		command := strings.Fields(name)
		prefix := strings.TrimSpace("seawall " + name)
		items = append(items, prefix)
		for _, flag := range completions(t, program, append(command, "--")...) {
			if usage[flag] == "" {
				usage[flag] = flag
				if status, _ := finishProgram(t, program, nil, append(command, "--help", flag)...); status != 0 {
					usage[flag] += " VALUE"
				}
			}
			items = append(items, prefix+" "+usage[flag])
		}
	}
	return items
}

// listVariables gives those that check names as the source of a value, whether it takes that value or not.
func listVariables(t *testing.T, program string) (items []string) {
	for _, flag := range completions(t, program, "check", "--") {
		name := "SEAWALL_" + strings.ToUpper(strings.ReplaceAll(flag[2:], "-", "_"))
		_, out := finishProgram(t, program, []string{"SEAWALL_UPSTREAM=127.0.0.1:1", name + "=1"}, "check")
		if regexp.MustCompile(`\b`+name+`\b`).MatchString(out) && !strings.Contains(out, "unknown variable") {
			items = append(items, name)
		}
	}
	return items
}

func startClusterOfOne(t *testing.T, program string) *process {
	p := startWithPinnedPolicy(t, program, says(t, ""), "--redis", "redis://"+startRedis(t).addr, "--trusted-proxy", "192.0.2.1")
	awaitNodes(t, &configured{process: p})
	return p
}

// listMetrics gives each metric's type, and each value of each of its labels.
func listMetrics(t *testing.T, program string) (items []string) {
	label, version := regexp.MustCompile(`\w+="[^"]*"`), regexp.MustCompile(`version="[^"]*"`)
	for line := range strings.Lines(startClusterOfOne(t, program).operator().metrics()) {
		if strings.Contains(line, "_process_network_") {
			continue // not every kernel tells these
		}
		if typed, isType := strings.CutPrefix(line, "# TYPE "); isType {
			items = append(items, strings.TrimSpace(typed))
		} else if name, labels, hasLabels := strings.Cut(line, "{"); hasLabels && line[0] != '#' {
			for _, pair := range label.FindAllString(labels, -1) {
				items = append(items, name+"{"+version.ReplaceAllString(pair, "version")+"}")
			}
		}
	}
	return items
}

// listAdminReplies gives each route's status and media type, and the fields of its reply with their types.
// The traffic and the order of the calls bring out the fields that are left out when empty.
func listAdminReplies(t *testing.T, program string) (items []string) {
	p := startClusterOfOne(t, program)
	o, cookies := p.operator(), leaveTraces(t, p)
	wantCounts(t, p.addr, cookies, limitsByAddress)
	regularClient.send(p.addr, "POST", "/", noise(100)).want(t, 200)
	for _, call := range []string{
		"GET /", "GET /healthz", "GET /metrics", "GET /api/no-such-route",
		`PUT /api/limits/overridden {"rate":"4/day","duration":"1h"}`,
		`POST /api/bans {"ip":"192.0.2.1","duration":"1h"}`,
		`POST /api/allows {"ip":"192.0.2.2","duration":"1h"}`,
		"GET /api/bans", "GET /api/allows", "GET /api/limits", "GET /api/traffic",
		"GET /api/top?by=requests&state=normal,banned&limit=5",
		"GET /api/clients/" + string(regularClient), "GET /api/clients/" + string(offender),
		`POST /api/credits/paid/acme {"add":1}`, "GET /api/credits/paid/acme",
		`PUT /api/dry-run {"on":true,"duration":"1h"}`, "GET /api/status",
		"DELETE /api/dry-run", "DELETE /api/limits/overridden", "DELETE /api/bans/192.0.2.1", "DELETE /api/allows/192.0.2.2",
		"POST /api/reload",
	} {
		method, rest, _ := strings.Cut(call, " ")
		path, body, _ := strings.Cut(rest, " ")
		answer := o.call(method, path, body)
		mediaType, _, _ := strings.Cut(answer.header.Get("Content-Type"), ";")
		items = append(items, fmt.Sprint(call, " -> ", answer.status, " ", mediaType))
		var decoded any
		if json.Unmarshal([]byte(answer.body), &decoded) == nil {
			items = appendFields(items, method+" "+path+" ", decoded)
		}
	}
	return items
}

func appendFields(items []string, path string, value any) []string {
	switch value := value.(type) {
	case map[string]any:
		for name, field := range value {
			items = appendFields(items, path+"."+name, field)
		}
		if len(value) == 0 || !strings.HasSuffix(path, " ") {
			items = append(items, path+" object")
		}
	case []any:
		for _, element := range value {
			items = appendFields(items, path+"[]", element)
		}
		items = append(items, path+" array")
	case float64:
		items = append(items, path+" number")
	default:
		items = append(items, fmt.Sprintf("%s %T", path, value))
	}
	return items
}

// isUnknownKey takes a path such as routes[].cache.keep_query.
func isUnknownKey(t *testing.T, program, path string) bool {
	policy := "1"
	for _, step := range slices.Backward(strings.Split(path, ".")) {
		key, isList := strings.CutSuffix(step, "[]")
		if isList {
			policy = "[" + policy + "]"
		}
		policy = "{" + key + ": " + policy + "}"
	}
	file := writeFile(t, filepath.Join(t.TempDir(), "policy.yaml"), policy)
	_, out := finishProgram(t, program, nil, "check", "--upstream", "127.0.0.1:1", "--config", file)
	return strings.Contains(out, "unknown key")
}

func wantPolicyKeysKnown(t *testing.T, program string) {
	isRead := map[string]bool{}
	for _, path := range pinnedLines("policy-keys.txt") {
		// Unless a wrong key beside it is noticed, silence about this one proves nothing.
		parent := path[:strings.LastIndex(path, ".")+1]
		isRead[parent] = isRead[parent] || isUnknownKey(t, program, parent+"no_such_key")
		if !isRead[parent] || isUnknownKey(t, program, path) {
			t.Errorf("the key %s is not read", path)
		}
	}
}

func TestTheReleasesPolicyKeysAreStillRead(t *testing.T) {
	t.Parallel()
	wantPolicyKeysKnown(t, binary)
}

// checkedRows are what check says of a policy, with flags in place of the defaults that depend on the machine.
func checkedRows(t *testing.T, program, policy string) (rows []string) {
	status, out := finishProgram(t, program, nil, "check", "--config", policy,
		"--max-conns", "100", "--shm", "off", "--spool-dir", "/tmp", "--state-dir", "/var/lib/seawall")
	if status != 0 {
		t.Fatalf("%s is refused:\n%s", policy, out)
	}
	for line := range strings.Lines(out) {
		if words := strings.Fields(line); len(words) > 0 && words[0] != "seawall:" {
			rows = append(rows, strings.Join(words, " "))
		}
	}
	return rows
}

// extendsRow allows a row to have gained words, as from a new column.
func extendsRow(row, released string) bool {
	words, wanted := strings.Fields(row), strings.Fields(released)
	if words[0] != wanted[0] {
		return false
	}
	for _, word := range words {
		if len(wanted) > 0 && word == wanted[0] {
			wanted = wanted[1:]
		}
	}
	return len(wanted) == 0
}

// withRaisedBurst allows for the one default that was changed on purpose, as it refused honest traffic. A given rate keeps its burst.
func withRaisedBurst(released []string) []string {
	if slices.Contains(released, "rate 100/s default") {
		released[slices.Index(released, "burst 200 default")] = "burst 3000 default"
	}
	return released
}

func TestTheReleasesPoliciesMeanTheSame(t *testing.T) {
	t.Parallel()
	policies := must(filepath.Glob(pinned + "policies/*.yaml"))
	if len(policies) == 0 {
		t.Fatal("found no policies")
	}
	for _, policy := range policies {
		rows := checkedRows(t, binary, policy)
		for _, released := range withRaisedBurst(pinnedLines(strings.TrimPrefix(policy, pinned) + ".checked")) {
			if !slices.ContainsFunc(rows, func(row string) bool { return extendsRow(row, released) }) {
				t.Errorf("%s no longer gives: %s", policy, released)
			}
		}
	}
}

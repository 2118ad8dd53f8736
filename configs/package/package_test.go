package packaging_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"seawall/configs"
)

func read(t *testing.T, name string) string {
	t.Helper()
	content, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

// matches returns the pattern's first group for each match, of which there must be one at least.
func matches(t *testing.T, pattern, text string) (groups []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?m)"+pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	if len(groups) == 0 {
		t.Fatalf("nothing matches %s", pattern)
	}
	return groups
}

// check does what "seawall check" does under the unit, with policy in place of the installed file.
func check(t *testing.T, args, policy string) (config *configs.Config) {
	t.Helper()
	set := pflag.NewFlagSet("seawall", pflag.ContinueOnError)
	flags := configs.AddFlags(set)
	words := strings.Fields(args)
	words[slices.Index(words, "/etc/seawall/policy.yaml")] = policy
	if err := set.Parse(words); err != nil || set.NArg() > 0 {
		t.Fatalf("%s: %v, left over: %v", args, err, set.Args())
	}
	openFiles, err := strconv.ParseUint(matches(t, `^LimitNOFILE=(.*)`, read(t, "seawall.service"))[0], 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	host := configs.Host{Environ: []string{"STATE_DIRECTORY=/var/lib/seawall"}, UserID: 999, OpenFiles: openFiles}
	if err := configs.NewLoader(flags, host).Load(func(c *configs.Config) error { config = c; return nil }); err != nil {
		t.Fatalf("%s: %v", args, err)
	}
	if len(config.Warnings) > 0 {
		t.Errorf("%s warns: %q", args, config.Warnings)
	}
	return config
}

func TestUnitRunsTheSamplePolicy(t *testing.T) {
	unit := read(t, "seawall.service")
	check(t, matches(t, `^ExecReload=.*/usr/bin/seawall check ([^>]*)`, unit)[0], "policy.yaml")
	config := check(t, matches(t, `^ExecStart=/usr/bin/seawall run (.*)`, unit)[0], "policy.yaml")
	if kept := "/run/" + matches(t, `^RuntimeDirectory=(.*)`, unit)[0]; filepath.Dir(config.Table.Path) != kept {
		t.Errorf("the counter table %q is not in %s, which outlives a restart", config.Table.Path, kept)
	}
}

func TestCommentedKeysOfTheSample(t *testing.T) {
	policy := filepath.Join(t.TempDir(), "policy.yaml")
	uncommented := regexp.MustCompile(`(?m)^#([a-z]|  )`).ReplaceAllString(read(t, "policy.yaml"), "$1")
	if err := os.WriteFile(policy, []byte(uncommented), 0o600); err != nil {
		t.Fatal(err)
	}
	config := check(t, "--config /etc/seawall/policy.yaml", policy)
	if _, found := config.Policy.Limits["login"]; !found {
		t.Errorf("the limit named login is missing from:\n%s", uncommented)
	}
}

// Seawall passes over a variable that it does not know, so a renamed setting would fail silently.
func TestDropInNamesASetting(t *testing.T) {
	set := pflag.NewFlagSet("seawall", pflag.ContinueOnError)
	configs.AddFlags(set)
	for _, name := range matches(t, `^Environment=SEAWALL_(\w+)=`, read(t, "nftables.conf")) {
		if set.Lookup(strings.ToLower(strings.ReplaceAll(name, "_", "-"))) == nil {
			t.Errorf("SEAWALL_%s is no setting", name)
		}
	}
}

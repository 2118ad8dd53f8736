package main

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
)

// pinned holds what the release offered and stored. docs/tasks/upgrades.md says how it is made.
const pinned = "testdata/release/"

func readPinned(name string) []byte { return must(os.ReadFile(pinned + name)) }

func pinnedLines(name string) []string {
	return strings.Split(strings.TrimSpace(string(readPinned(name))), "\n")
}

type releaseBuild struct{ path, messages string }

var buildRelease = sync.OnceValues(func() (releaseBuild, error) {
	var messages strings.Builder
	script := exec.Command(repository + "/.ci/build-release")
	script.Stderr = &messages
	path, err := script.Output()
	return releaseBuild{strings.TrimSpace(string(path)), messages.String()}, err
})

// releasedBinary skips the test if git lacks the release's commit.
func releasedBinary(t *testing.T) string {
	t.Helper()
	built, err := buildRelease()
	if err != nil {
		t.Fatalf("building the release: %v\n%s", err, built.messages)
	}
	if built.path == "" {
		t.Skip(built.messages)
	}
	return built.path
}

func startWithPinnedPolicy(t *testing.T, program, upstream string, args ...string) *process {
	t.Helper()
	return spawn(t, program, append([]string{"--config", pinned + "policy.yaml", "--upstream", upstream}, args...)...).listening()
}

func (v visitor) earnBan(p *process) {
	p.t.Helper()
	eventually(p.t, "an automatic ban", func() bool { return v.send(p.addr, "POST", "/login", "").status == reset })
}

func TestSharingRedisWithTheRelease(t *testing.T) {
	t.Parallel()
	released := releasedBinary(t)
	for name, programs := range map[string][2]string{"the release leads": {released, binary}, "the release follows": {binary, released}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			upstream := says(t, "")
			args := []string{"--redis", "redis://" + startRedis(t).addr, "--secret-file", pinned + "state/secret.v1"}
			leader := startWithPinnedPolicy(t, programs[0], upstream, args...)
			follower := startWithPinnedPolicy(t, programs[1], upstream, args...)
			awaitNodes(t, &configured{process: leader}, &configured{process: follower})
			if leader.operator().isWarned("another secret") {
				t.Error("the two take one secret for two")
			}

			cookies := leaveTraces(t, leader)
			wantChangesInForce(t, follower)
			wantCountsFromRedis(t, follower, cookies)
			wantBalances(t, follower)
			wantPassAccepted(t, follower.addr, cookies)

			follower.operator().call("DELETE", "/api/bans/"+string(offender), "").want(t, 200)
			eventually(t, "the pardon", func() bool { return offender.get(leader.addr).status == 200 })
		})
	}
}

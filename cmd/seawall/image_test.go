package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/goccy/go-yaml"

	"seawall/netedge/kernelban/netnstest"
)

// containerImage is what an engine reads in the archive.
type containerImage struct {
	Config struct {
		User            string
		Env, Entrypoint []string
		Volumes         map[string]any
		Healthcheck     struct{ Test []string }
	}
	root string
}

func succeed(t *testing.T, environ []string, program string, args ...string) string {
	t.Helper()
	status, out := finishProgram(t, program, environ, args...)
	if status != 0 {
		t.Fatalf("%s %s: exit status %d:\n%s", program, strings.Join(args, " "), status, out)
	}
	return out
}

func decodeJSON(t *testing.T, path string, into any) {
	t.Helper()
	if err := json.Unmarshal(must(os.ReadFile(path)), into); err != nil {
		t.Fatal(err)
	}
}

// openDir is a folder that other users can reach.
func openDir(t *testing.T) string {
	dir := must(os.MkdirTemp("", "seawall-open-"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	if err := os.Chmod(dir, 0o755); err != nil {
		t.Fatal(err)
	}
	return dir
}

func unpackImage(t *testing.T) (i containerImage) {
	dir := t.TempDir()
	i.root = openDir(t)
	succeed(t, []string{"BINARY=" + binary}, samples+"package/build-image", dir+"/image.tar")
	succeed(t, nil, "tar", "-C", dir, "-xf", dir+"/image.tar")
	var manifest []struct {
		Config string
		Layers []string
	}
	decodeJSON(t, dir+"/manifest.json", &manifest)
	decodeJSON(t, filepath.Join(dir, manifest[0].Config), &i)
	for _, layer := range manifest[0].Layers {
		succeed(t, nil, "tar", "-C", i.root, "--numeric-owner", "-xf", filepath.Join(dir, layer))
	}
	return i
}

// inside returns the arguments for unshare that run a command as an engine would: as the image's user, with a read-only
// root and its volume. It shares the test's network.
func (i containerImage) inside(command ...string) []string {
	script := `set -e; mount --bind "$0" "$0"; mount -t proc proc "$0/proc"; mount -t tmpfs -o size=64m tmpfs "$0/dev/shm"; `
	for volume := range i.Config.Volumes {
		script += fmt.Sprintf(`mount --bind "$0%[1]s" "$0%[1]s"; `, volume)
	}
	script += `mount -o remount,bind,ro "$0"; exec "$@"`
	return slices.Concat([]string{"--mount", "sh", "-c", script, i.root, "env", "-i"}, i.Config.Env,
		[]string{"/usr/sbin/chroot", "--userspec", i.Config.User, "--groups", "", i.root}, command)
}

func TestTheImageRunsAWholeSite(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("the image's user needs root, or a range of user ids")
	}
	if !netnstest.Enter(t) {
		return
	}
	if status, out := finishProgram(t, "unshare", nil, "--mount", "--mount-proc", "true"); status != 0 {
		t.Skip("no container can start here:", out)
	}
	writeFile(t, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0") // in this namespace, as engines do
	i, a := unpackImage(t), startAuthority(t, longLife)
	// An engine would mount these.
	succeed(t, nil, "install", "-d", i.root+"/proc", i.root+"/dev/shm")
	succeed(t, nil, "install", "-m", "644", "/etc/hosts", a.flags[3], i.root+"/etc")
	p := spawn(t, "unshare", i.inside(append(i.Config.Entrypoint, "--domain", "git.example.com", "--upstream", says(t, "hello"), "--preset", "gitea",
		a.flags[0], a.flags[1], a.flags[2], "/etc/ca.pem")...)...)
	p.await(`msg="certificate in use"`)
	a.get(securePort, gitURL).want(t, 200, "hello")
	succeed(t, nil, "unshare", i.inside(i.Config.Healthcheck.Test[1:]...)...)
	key := must(filepath.Glob(i.root + "/var/lib/seawall/certificates.v1/certificates/*/*/*.key"))
	if len(key) != 1 || must(os.Stat(key[0])).Sys().(*syscall.Stat_t).Uid == 0 || strings.Contains(p.log(), "level=WARN") {
		t.Errorf("want no warning, and one key that is not root's; got %v", key)
	}
	wantParts(t, p.stop(), "msg=stopped cut=0")
}

// No engine or cluster reads these files here, so this checks what they tell Seawall.
func TestDeploymentsGiveValidSettings(t *testing.T) {
	t.Parallel()
	dir, checked := t.TempDir(), 0
	local := strings.NewReplacer("${DOMAIN}", "git.example.com", "/etc/seawall/", dir+"/", "/run/secrets/seawall/", dir+"/")
	writeFile(t, dir+"/secret", strings.Repeat("secret ", 8))
	for _, name := range must(filepath.Glob(samples + "deploy/*.yaml")) {
		for text := range strings.SplitSeq(local.Replace(string(must(os.ReadFile(name)))), "\n---\n") {
			var document struct {
				Data     map[string]string
				Services map[string]struct{ Command []string }
				Spec     struct {
					Template struct {
						Spec struct {
							Containers []struct {
								Image     string
								Args      []string
								Readiness struct {
									Get struct{ Path string } `yaml:"httpGet"`
								} `yaml:"readinessProbe"`
							}
						}
					}
				}
			}
			if err := yaml.Unmarshal([]byte(text), &document); err != nil {
				t.Fatalf("%s: %v", name, err)
			}
			for file, content := range document.Data {
				writeFile(t, filepath.Join(dir, file), content)
			}
			args, readyPath := document.Services["seawall"].Command, "none"
			for _, container := range document.Spec.Template.Spec.Containers {
				if container.Image == "seawall" {
					args, readyPath = container.Args, container.Readiness.Get.Path
				}
			}
			if args == nil {
				continue
			}
			checked++
			out := succeed(t, []string{"REDIS_PASSWORD=a"}, binary, append([]string{"check"}, args...)...)
			if strings.Contains(out, "warning:") || !strings.Contains(strings.Join(strings.Fields(out), " "), "ready_path "+readyPath) {
				t.Errorf("%s: want no warning, and the ready path %s:\n%s", name, readyPath, out)
			}
		}
	}
	if checked != 3 {
		t.Errorf("checked %d deployments, want 3", checked)
	}
}

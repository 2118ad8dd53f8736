// Package gitea sets up a throwaway Gitea on loopback, offline, with one user and one generated repository.
package gitea

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"seawall/bench/internal/child"
	"seawall/bench/internal/load"
	"seawall/bench/internal/loopback"
)

// What a client or a proxy needs to know of it.
const (
	User          = "owner"
	Repository    = "/" + User + "/project"
	SessionCookie = "i_like_gitea"
	AccountPath   = "/user/settings"
	HealthPath    = "/api/healthz"
)

// nobody is the user that Gitea runs as in place of root, which it refuses.
const nobody = 65534

//go:embed app.ini
var config string

// Gitea is an installation, which may be running.
type Gitea struct {
	Port     *loopback.Port
	Password string
	// Pages are deep ones: commits, blames and diffs.
	Pages []string

	command []string
	dir     string
	process *child.Process
}

// Install leaves it running. Each of its commands is given the prefix.
func Install(ctx context.Context, program string, prefix []string) (*Gitea, error) {
	program, err := exec.LookPath(program)
	if err != nil {
		return nil, fmt.Errorf("%w: install Gitea, or name it with -gitea", err)
	}
	if program, err = filepath.Abs(program); err != nil {
		return nil, err
	}
	g := &Gitea{Password: rand.Text()}
	if g.Port, err = loopback.Reserve(); err != nil {
		return nil, err
	}
	if err := g.install(ctx, program, prefix); err != nil {
		g.Remove()
		return nil, err
	}
	return g, nil
}

func (g *Gitea) install(ctx context.Context, program string, prefix []string) (err error) {
	if g.dir, err = os.MkdirTemp("", "seawall-gitea-"); err != nil {
		return err
	}
	ini := filepath.Join(g.dir, "app.ini")
	if err := os.WriteFile(ini, fmt.Appendf(nil, config, g.Port.Addr().Port()), 0o600); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if err := errors.Join(os.Chown(g.dir, nobody, nobody), os.Chown(ini, nobody, nobody)); err != nil {
			return err
		}
		id := strconv.Itoa(nobody)
		prefix = slices.Concat(prefix, []string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups", "--pdeathsig", "keep"})
	}
	g.command = slices.Concat(prefix, []string{program, "--work-path", g.dir, "--config", ini})
	for _, args := range [][]string{
		{"migrate"},
		{"admin", "user", "create", "--username", User, "--password", g.Password, "--email", User + "@site.example", "--must-change-password=false"},
	} {
		if out, err := g.cmd(args...).CombinedOutput(); err != nil {
			return fmt.Errorf("gitea %s: %w\n%s", args[0], err, out)
		}
	}
	if err := g.Restart(ctx); err != nil {
		return err
	}
	return g.fill(ctx)
}

func (g *Gitea) cmd(args ...string) *exec.Cmd {
	cmd := exec.Command(g.command[0], slices.Concat(g.command[1:], args)...)
	cmd.Dir, cmd.Env = g.dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + g.dir, "USER=gitea"}
	return cmd
}

// Restart drops the requests that Gitea has yet to answer.
func (g *Gitea) Restart(ctx context.Context) (err error) {
	g.stop()
	g.process, err = child.Start(ctx, g.cmd("web"), func(ctx context.Context) error { return Healthy(ctx, g.Port) })
	return err
}

// Healthy asks a Gitea, or a proxy before one.
func Healthy(ctx context.Context, at *loopback.Port) error {
	if status := load.Ask(ctx, at, loopback.Client{}, HealthPath).Status; status != http.StatusOK {
		return fmt.Errorf("%s gave status %d", HealthPath, status)
	}
	return nil
}

func (g *Gitea) stop() {
	if g.process != nil {
		g.process.StopHeirs()
	}
}

// Remove stops it, and deletes its files.
func (g *Gitea) Remove() {
	g.stop()
	_ = g.Port.Close()
	_ = os.RemoveAll(g.dir)
}

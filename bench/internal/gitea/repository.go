package gitea

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"seawall/bench/internal/loopback"
)

const (
	commits   = 600
	files     = 20
	fileLines = 100
)

func fileName(n int) string { return fmt.Sprintf("lib/part%d.c", n%files) }

// history is a stream for git fast-import. Each commit rewrites some lines of one file.
func history() string {
	random := mathrand.New(mathrand.NewPCG(1, 2))
	line := func() string {
		return fmt.Sprintf("int step_%08x(int n) { return n * %d; }\n", random.Uint32(), random.IntN(1000))
	}
	var texts [files][fileLines]string
	var stream strings.Builder
	for n := range commits {
		text := texts[n%files][:]
		for i := range text {
			if text[i] == "" || random.IntN(15) == 0 {
				text[i] = line()
			}
		}
		message, content := fmt.Sprintf("Change %d", n), strings.Join(text, "")
		fmt.Fprintf(&stream, "commit refs/heads/main\ncommitter %s <%[1]s@site.example> %d +0000\ndata %d\n%s\nM 644 inline %s\ndata %d\n%s\n",
			User, 1_700_000_000+3600*n, len(message), message, fileName(n), len(content), content)
	}
	return stream.String()
}

// fill generates the repository, pushes it, and lists its pages.
func (g *Gitea) fill(ctx context.Context) error {
	if err := os.Mkdir(g.workTree(), 0o700); err != nil {
		return err
	}
	stream := history() // which only fast-import reads
	for _, args := range [][]string{{"init", "--initial-branch", "main"}, {"fast-import"}, {"reset", "--hard"}, {"push", g.remote(g.Port, true), "main"}} {
		if _, err := g.git(ctx, stream, args...); err != nil {
			return err
		}
	}
	list, err := g.git(ctx, "", "rev-list", "--reverse", "main")
	ids := strings.Fields(list)
	for n := files; n < len(ids); n++ {
		g.Pages = append(g.Pages, Repository+"/commit/"+ids[n], Repository+"/blame/commit/"+ids[n]+"/"+fileName(n),
			Repository+"/compare/"+ids[n-3]+"..."+ids[n])
	}
	return err
}

func (g *Gitea) workTree() string { return filepath.Join(g.dir, "work") }

func (g *Gitea) remote(at *loopback.Port, signedIn bool) string {
	credentials := ""
	if signedIn {
		credentials = User + ":" + g.Password + "@"
	}
	return "http://" + credentials + at.Addr().String() + Repository + ".git"
}

// Clone fetches the whole repository through at, without signing in.
func (g *Gitea) Clone(ctx context.Context, at *loopback.Port) error {
	dir := filepath.Join(g.dir, "clone-"+rand.Text())
	defer os.RemoveAll(dir)
	_, err := g.git(ctx, "", "clone", g.remote(at, false), dir)
	return err
}

// Push sends a new commit through at, on a new branch.
func (g *Gitea) Push(ctx context.Context, at *loopback.Port) error {
	name := rand.Text()
	commit, err := g.git(ctx, "", "commit-tree", "-p", "main", "-m", name, "main~1^{tree}")
	if err != nil {
		return err
	}
	_, err = g.git(ctx, "", "push", g.remote(at, true), strings.TrimSpace(commit)+":refs/heads/"+name)
	return err
}

// git reads none of the user's settings, which could name a proxy or a credential store.
func (g *Gitea) git(ctx context.Context, input string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, "git", append([]string{"-C", g.workTree(), "-c", "user.name=" + User, "-c", "user.email=" + User + "@site.example"}, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_TERMINAL_PROMPT=0"}
	var complaints strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &complaints
	// Its helpers must end with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git: %w: %s", err, strings.TrimSpace(complaints.String()))
	}
	return string(out), nil
}

package drill

import (
	"context"
	"net/http"
	"time"

	"seawall/bench/internal/puzzle"
)

// A newcomer gives up on a puzzle after so long.
const solvingTime = 10 * time.Second

// passChallenge does what the challenge's page has a browser do: it solves the puzzle, hands
// the solution in, checks that the pass comes back, and loads target again. It returns when
// the solution was found.
func (v *visitor) passChallenge(ctx context.Context, target, task string) (solved time.Time, err error) {
	solving, cancel := context.WithTimeout(ctx, solvingTime)
	defer cancel()
	solution, err := puzzle.Solve(solving, task)
	solved = time.Now()
	if err != nil {
		return solved, err
	}
	deadline := solved.Add(Patience)
	for _, value := range []string{solution, "check"} {
		reply, _, err := v.ask(ctx, openHead(http.MethodHead, target)+puzzle.SolutionField+": "+value+"\r\n", deadline)
		if err != nil {
			return solved, err
		}
		if reply.StatusCode != http.StatusNoContent {
			return solved, refusal{status: reply.StatusCode}
		}
		for _, cookie := range reply.Cookies() {
			v.fields += "Cookie: " + cookie.Name + "=" + cookie.Value + "\r\n"
		}
	}
	return solved, v.visit(ctx, target, deadline)
}

package ladder

import (
	"testing"
	"time"
)

// follow asks again as Decide says, to the end of the wait.
func follow(t *testing.T, w Waiter) (Step, time.Duration) {
	w.Patience, w.Cost = 2*time.Second, 100*time.Millisecond
	for range 1000 {
		step, again := Decide(w)
		if step != Wait {
			return step, w.Waited
		}
		w.Waited += again
	}
	t.Fatalf("%+v waits for ever", w)
	return Wait, 0
}

func TestHowAWaitEnds(t *testing.T) {
	const soon, patience, long = time.Second, 2 * time.Second, time.Minute
	for name, c := range map[string]struct {
		Waiter
		want        Step
		least, most time.Duration
	}{
		"a pause shows no rung":      {Waiter{Rung: Cookie}, Refuse, 2 * patience, long},
		"a crowd's page":             {Waiter{Overloaded: true, InCrowd: true, Rung: Cookie}, Cookie, 1, soon},
		"the same with a cookie":     {Waiter{Overloaded: true, InCrowd: true, Hopeless: true, Rung: Work}, Work, 1, soon},
		"a page outside the crowd":   {Waiter{Overloaded: true, Rung: Cookie}, Cookie, 1, patience},
		"a member":                   {Waiter{Overloaded: true}, Refuse, patience, long},
		"a form in a hopeless crowd": {Waiter{Overloaded: true, InCrowd: true, Hopeless: true, Unsafe: true}, Refuse, patience, long},
		"a tool in a hopeless crowd": {Waiter{Overloaded: true, InCrowd: true, Hopeless: true}, Refuse, 1, soon},
	} {
		if step, waited := follow(t, c.Waiter); step != c.want || waited < c.least || waited > c.most {
			t.Errorf("%s: step %d after %v, want %d after %v to %v", name, step, waited, c.want, c.least, c.most)
		}
	}
}

func TestRungsComeInOrder(t *testing.T) {
	if got := [...]Step{Next(false, false), Next(true, false), Next(true, true), Next(false, true)}; got != [...]Step{Cookie, Work, Wait, Wait} {
		t.Errorf("got %v", got)
	}
}

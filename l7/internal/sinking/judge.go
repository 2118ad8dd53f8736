package sinking

import "time"

const (
	// A sign has to show over three spans, which a pause for garbage collection does not fill.
	spanSeconds   = 5
	windowSeconds = 3 * spanSeconds
	// memorySeconds is how slowly what is usual follows the present.
	memorySeconds = 600
	// No delay below this hurts a visitor, however many times the usual one it is. That is what a load test makes.
	harmlessDelay = 2 * time.Second
	// manyTimes is four, in steps.
	manyTimes = 2 * stepsPerOctave
	// enough requests are more than chance.
	enough = 20
)

// judge looks for three signs in the last seconds.
type judge struct {
	recent    [windowSeconds]sample
	usual     usual
	isSinking bool
}

// usual is what the upstream is like when it is not sinking.
type usual struct {
	// delay is a step. It falls to a lower median at once, and rises slowly.
	delay    float64
	hasDelay bool
	// timely is answers per second.
	timely, backlog float64
	seconds         int
}

func (j *judge) restart() { *j = judge{usual: j.usual} }

func (j *judge) next(second sample) bool {
	copy(j.recent[:], j.recent[1:])
	j.recent[windowSeconds-1] = second
	window := sum(j.recent[:])
	var spans [3]sample
	for i := range spans {
		spans[i] = sum(j.recent[i*spanSeconds:][:spanSeconds])
	}
	staysLate := j.isMostlyLate(&window) && float64(window.backlog) >= 2*j.usual.backlog
	begins := callersGiveUp(&window, &spans) || j.fallsBehind(&window, &spans) || staysLate && j.hasLostTimely(&window)
	goesOn := staysLate || window.abandoned > 2*window.answers()
	j.isSinking = begins || j.isSinking && goesOn
	if !j.isSinking {
		j.usual.learn(&second, &window)
	}
	return j.isSinking
}

// callersGiveUp asks for two to each answer, since every page may leave a long poll behind.
func callersGiveUp(window *sample, spans *[3]sample) bool {
	for i := range spans {
		if spans[i].abandoned <= 2*spans[i].answers() {
			return false
		}
	}
	return window.abandoned >= 2*window.answers()+enough
}

// fallsBehind needs no calm time to compare with: backlog and delay grow, and the answers come no faster.
// In a queue all wait about as long, which long polls do not.
func (j *judge) fallsBehind(window *sample, spans *[3]sample) bool {
	for i := range spans {
		s := &spans[i]
		if s.answers() == 0 || s.sent < s.ended()+max(s.ended()/4, enough) {
			return false
		}
		if i > 0 && s.quantile(0.5) <= spans[i-1].quantile(0.5) {
			return false
		}
	}
	first, last := &spans[0], &spans[2]
	isQueue := last.quantile(0.5)-last.quantile(0.1) <= stepsPerOctave
	isLate := window.answers() >= enough && last.quantile(0.1) >= j.usual.lateStep()
	return isQueue && isLate && 2*last.answers() <= 3*first.answers()
}

func (j *judge) isMostlyLate(window *sample) bool {
	timely := window.answeredBelow(j.usual.lateStep())
	late := window.answers() - timely + window.abandoned
	return late >= max(2*timely, enough)
}

// hasLostTimely tells a queue from new long polls, beside which pages go on as before.
func (j *judge) hasLostTimely(window *sample) bool {
	expected := j.usual.timely * windowSeconds
	return expected >= enough && float64(window.answeredBelow(j.usual.lateStep())) < expected/5
}

func (u *usual) lateStep() int { return max(stepOf(harmlessDelay), int(u.delay)+manyTimes) }

func (u *usual) learn(second, window *sample) {
	if window.answers() >= enough {
		median := float64(window.quantile(0.5))
		if !u.hasDelay {
			u.delay, u.hasDelay = median, true
		}
		u.delay = min(median, u.delay+(median-u.delay)/memorySeconds)
	}
	u.seconds = min(u.seconds+1, memorySeconds)
	u.timely += (float64(second.answeredBelow(u.lateStep())) - u.timely) / float64(u.seconds)
	u.backlog += (float64(second.backlog) - u.backlog) / float64(u.seconds)
}

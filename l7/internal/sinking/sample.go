package sinking

// sample is what happened in some seconds.
type sample struct {
	sent, abandoned, failed int64
	// answered goes by the step of the delay.
	answered [steps]int64
	// backlog is how many requests were at the upstream at the end.
	backlog int64
}

func sum(seconds []sample) (total sample) {
	for i := range seconds {
		total.add(&seconds[i], 1)
	}
	return total
}

func (s *sample) add(later *sample, sign int64) {
	s.sent += sign * later.sent
	s.abandoned += sign * later.abandoned
	s.failed += sign * later.failed
	for step, n := range later.answered {
		s.answered[step] += sign * n
	}
	s.backlog = later.backlog
}

func (s *sample) answeredBelow(step int) (count int64) {
	for _, n := range s.answered[:min(step, steps)] {
		count += n
	}
	return count
}

func (s *sample) answers() int64 { return s.answeredBelow(steps) }

func (s *sample) ended() int64 { return s.answers() + s.abandoned + s.failed }

// quantile returns the step within which that share of the answers came.
func (s *sample) quantile(share float64) int {
	left := share * float64(s.answers())
	for step, n := range s.answered {
		left -= float64(n)
		if left < 0 {
			return step
		}
	}
	return 0
}

// Package offload runs blocking work away from the event loops. Each kind of work has a pool of its
// own, so that a stuck disk holds up neither the logs nor name look-ups.
package offload

import (
	"sync"
	"time"
)

// Pool starts jobs in the order of their arrival. An idle pool has no goroutine, so it needs no closing.
type Pool struct {
	// Workers caps the jobs that run at once, and Queue those that wait.
	Workers, Queue int

	mu      sync.Mutex
	waiting []func()
	running int
}

// Submit never blocks. It reports false, and drops the job, if the queue is full.
func (p *Pool) Submit(job func()) bool { return p.add(job, p.Queue) }

// Finish waits up to timeout for one last job, for which the queue keeps a place. It is not for loops.
func (p *Pool) Finish(job func(), timeout time.Duration) (finished bool) {
	done := make(chan struct{})
	p.add(func() { job(); close(done) }, p.Queue+1)
	select {
	case <-done:
		return true
	case <-time.After(timeout):
		return false
	}
}

// Waiting returns the number of jobs that have not started.
func (p *Pool) Waiting() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.waiting)
}

func (p *Pool) add(job func(), limit int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.running < p.Workers:
		p.running++
		go p.work(job)
	case len(p.waiting) < limit:
		p.waiting = append(p.waiting, job)
	default:
		return false
	}
	return true
}

func (p *Pool) work(job func()) {
	for ; job != nil; job = p.next() {
		job()
	}
}

func (p *Pool) next() (job func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) == 0 {
		p.running--
		return nil
	}
	job, p.waiting[0] = p.waiting[0], nil
	p.waiting = p.waiting[1:]
	return job
}

package statedir

import "time"

// Retry spaces the attempts on a failing disk, so that one which fails slowly takes little of its user's time.
type Retry struct{ next time.Time }

// Failing reports whether the last attempt failed.
func (r *Retry) Failing() bool { return !r.next.IsZero() }

// Due reports whether it is time for an attempt.
func (r *Retry) Due() bool { return !time.Now().Before(r.next) }

// Try makes one, due or not.
func (r *Retry) Try(attempt func() error) error {
	began := time.Now()
	err := attempt()
	r.next = time.Time{}
	if err != nil {
		r.next = time.Now().Add(max(time.Second/2, 10*time.Since(began)))
	}
	return err
}

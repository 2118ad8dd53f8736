package l7

// LookAtLoad spares a test the wait for the next tick.
func (p *Proxy) LookAtLoad() { p.shield.LookAtLoad() }

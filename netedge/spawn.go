package netedge

// Spawn runs work later on the same loop, on a connection that has this one's peer and rules but no
// socket: it can Connect and Wait, and what is sent to it is dropped. The caller bounds their number.
// A shutdown does not wait for them.
func (c *Conn) Spawn(work func(*Conn)) {
	l := c.home
	if l.stopped {
		return
	}
	child := &Conn{home: l, listener: c.listener, state: serving}
	child.client = client{peer: c.peer, key: c.key, trusted: c.trusted, allowed: c.allowed}
	destination := c.localAddr()
	child.destination = &destination
	child.Socket = Socket{loop: l, owner: child, fd: noDescriptor, open: true, writable: true}
	child.task = l.takeTask(child, nil)
	child.task.work = work
	l.spawned[child] = struct{}{}
	l.schedule(child)
}

const noDescriptor = -1

func (l *loop) endSpawned(c *Conn) {
	l.victims.remove(c)
	l.timers.cancel(&c.Socket)
	delete(l.spawned, c)
	c.open, c.state = false, unused
}

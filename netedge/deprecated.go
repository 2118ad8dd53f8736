package netedge

// Deprecated: Use [Socket.MarkUp].
func (s *Socket) Praise() { s.MarkUp() }

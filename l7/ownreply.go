package l7

import "errors"

// errAnswered ends a request whose reply is on its way already.
var errAnswered = errors.New("answered")

func (x *exchange) beginOwnHead(status int) []byte {
	x.ownStatus = status
	head := append(appendStatus(append(x.worker.head[:0], versionPrefix...), status), "\r\nCache-Control: no-store\r\n"...)
	return append(head, x.worker.dateLine(x.conn.Now())...)
}

func (x *exchange) sendOwn(head, body []byte) error {
	x.keepAlive, x.replySize = x.mayKeepAlive(), len(body)
	if err := x.sendHead(x.endHead(head), body, nil); err != nil {
		return err
	}
	return errAnswered
}
